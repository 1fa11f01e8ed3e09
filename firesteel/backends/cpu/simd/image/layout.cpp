#include "firesteel/backends/cpu/simd/image/layout.h"

#include "firesteel/backends/cpu/simd/image/indexed_product.h"

namespace FIRESTEEL_SIMD {
namespace {

/// Pairs `planes[j * stride + i]` with `rows[places[i] + j]`.
struct Transposition {
  static constexpr int64_t kMostPlaces = 256;

  float* planes;
  int64_t stride;
  int64_t count;  ///< Of planes.
  float* rows;
  int64_t size = 0;  ///< Of places.
  int32_t places[kMostPlaces];

  Transposition(int64_t plane_stride, int64_t plane_count, float* first_row)
      : planes(nullptr), stride(plane_stride), count(plane_count), rows(first_row) {}

  /// Copies what has been listed, and empties the list.
  template <bool kToPlanes>
  __attribute__((noinline)) void flush() {
    for_each_vector(count, [&, step = stride, base = rows](auto across) FIRESTEEL_INLINE {
      float* const first = planes + across.index * step;
      for_each_vector(size, [&](auto along) FIRESTEEL_INLINE {
        const int32_t* const place = places + along.index;
        Vec square[kLanes];
#pragma GCC unroll 16
        for (int64_t i = 0; i < kLanes; ++i) {
          square[i] = kToPlanes ? across.load(base + place[min(i, along.size() - 1)])
                                : along.load(first + min(i, across.size() - 1) * step);
        }
        transpose_square(square);
#pragma GCC unroll 16
        for (int64_t i = 0; i < kLanes; ++i) {
          if (kToPlanes && i < across.size()) along.store(first + i * step, square[i]);
          if (!kToPlanes && i < along.size()) across.store(base + place[i], square[i]);
        }
      });
    });
    size = 0;
  }

  /// Lists `run` neighbours in the planes, whose rows lie `step` apart.
  template <bool kToPlanes>
  FIRESTEEL_INLINE void add(float* first, int64_t run, int64_t place, int64_t step) {
    if (size > 0 && first != planes + size) flush<kToPlanes>();
    while (run > 0) {
      if (size == 0) planes = first;
      const int64_t taken = min(run, kMostPlaces - size);
      for (int64_t i = 0; i < taken; ++i, place += step)
        places[size + i] = static_cast<int32_t>(place);
      size += taken;
      first += taken;
      run -= taken;
      if (size == kMostPlaces) flush<kToPlanes>();
    }
  }
};

template <bool kBack>
FIRESTEEL_INLINE inline void move_row(float* tensor, float* copy, int64_t size) {
  for_each_vector(size, [=](auto at) FIRESTEEL_INLINE {
    at.store(kBack ? tensor : copy, at.load(kBack ? copy : tensor));
  });
}

template <bool kBack>
void move_block(const Frames frames, const Pixels copy, const ImageBlock& block, Range channels) {
  const int64_t count = length(channels);
  const bool are_joined = frames.pixel_stride == count && copy.pixel == count;
  Transposition transposition(frames.channel_stride, count, copy.data);
  for (int64_t i = 0; i < length(block.images); ++i) {
    float* line = frames.in_place(block, channels.begin).data + i * frames.image_stride;
    for (int64_t y = 0; y < length(block.lines); ++y, line += frames.width * frames.pixel_stride) {
      const int64_t place = i * copy.image + y * copy.line;
      if (frames.has_planes()) {
        transposition.add<kBack>(line, frames.width, place, copy.pixel);
      } else if (are_joined) {
        move_row<kBack>(line, copy.data + place, frames.width * count);
      } else {
        for (int64_t x = 0; x < frames.width; ++x) {
          move_row<kBack>(line + x * frames.pixel_stride, copy.data + place + x * copy.pixel,
                          count);
        }
      }
    }
  }
  if (transposition.size > 0) transposition.flush<kBack>();
}

template <bool kBack>
void move_filters(const Convolution& task, int64_t group, Range filters, PackedFilters packed) {
  const Filters weight = task.weight;
  const int64_t taps = taps_of(task.window);
  const int64_t channels = task.window.channels / task.groups;
  float* const first =
      weight.data + group * weight.group_stride + filters.begin * weight.filter_stride;
  if (weight.is_flipped) {
    packed.data += (taps - 1) * packed.tap_stride;
    packed.tap_stride = -packed.tap_stride;
  }
  Transposition transposition(weight.filter_stride, length(filters), packed.data);
  if (weight.filter_stride == 1) {
    for (int64_t c = 0; c < channels; ++c) {
      for (int64_t tap = 0; tap < taps; ++tap) {
        move_row<kBack>(first + c * weight.channel_stride + tap * weight.tap_stride,
                        packed.data + c * packed.channel_stride + tap * packed.tap_stride,
                        length(filters));
      }
    }
  } else if (weight.channel_stride == 1) {
    for (int64_t tap = 0; tap < taps; ++tap) {
      transposition.add<kBack>(first + tap * weight.tap_stride, channels, tap * packed.tap_stride,
                               packed.channel_stride);
    }
  } else {
    const int64_t run = weight.tap_stride == 1 ? taps : 1;
    for (int64_t c = 0; c < channels; ++c) {
      for (int64_t tap = 0; tap < taps; tap += run) {
        transposition.add<kBack>(first + c * weight.channel_stride + tap * weight.tap_stride, run,
                                 c * packed.channel_stride + tap * packed.tap_stride,
                                 packed.tap_stride);
      }
    }
  }
  if (transposition.size > 0) transposition.flush<kBack>();
}

bool is_padded(const Window::Axis& axis) { return axis.padding > 0 || padded_size(axis) > axis.in; }

}  // namespace

Pixels Frames::in_place(const ImageBlock& block, int64_t first_channel) const {
  return {data + block.images.begin * image_stride + block.lines.begin * width * pixel_stride +
              first_channel * channel_stride,
          image_stride, width * pixel_stride, pixel_stride};
}

BlockFetcher::Region Frames::region(ImageBlock block, Range channels) const {
  block.lines = {max(0, block.lines.begin), min(height, block.lines.end)};
  const int64_t pixels = max(0, length(block.lines)) * width;
  const float* const first = in_place(block, channels.begin).data;
  const auto runs = [&](int64_t count, int64_t stride, int64_t size) {
    const bool are_joined = stride == size;
    return BlockFetcher::Region{first,        length(block.images),
                                image_stride, are_joined ? 1 : count,
                                stride,       are_joined ? count * size : size};
  };
  return has_planes() ? runs(length(channels), channel_stride, pixels)
                      : runs(pixels, pixel_stride, length(channels));
}

void Frames::copy_to(const Pixels& to, const ImageBlock& block, Range channels) const {
  move_block<false>(*this, to, block, channels);
}

void Frames::copy_from(const Pixels& from, const ImageBlock& block, Range channels) const {
  move_block<true>(*this, from, block, channels);
}

int64_t list_pixels(const Pixels& pixels, const ImageBlock& block, int64_t width, int32_t* table) {
  int64_t count = 0;
  for (int64_t i = 0; i < length(block.images); ++i) {
    for (int64_t y = 0; y < length(block.lines); ++y) {
      int64_t place = i * pixels.image + y * pixels.line;
      for (int64_t x = 0; x < width; ++x, place += pixels.pixel) {
        table[count++] = static_cast<int32_t>(place);
      }
    }
  }
  return count;
}

void list_patch(const Window& window, const Pixels& pixels, int64_t channels, int32_t* table) {
  list_pixels({nullptr, pixels.line * window.y.dilation, pixels.pixel * window.x.dilation, 1},
              {{0, window.y.size}, {0, window.x.size}}, channels, table);
}

PaddedInputs::PaddedInputs(const Frames& frames, const Window& window, int shares, int64_t images,
                           int64_t lines, bool always_copies)
    : frames_(frames),
      window_(window),
      copies_(always_copies || frames.has_planes() || is_padded(window.y) || is_padded(window.x)),
      strides_(copies_ ? dense_pixels(nullptr, {{}, {0, reach(window.y, lines)}},
                                      padded_size(window.x), window.channels)
                       : frames.in_place({}, 0)),
      rooms_(shares, copies_ ? images * strides_.image : 0) {}

Range PaddedInputs::lines_under(Range outputs) const {
  return shifted({0, reach(window_.y, length(outputs))},
                 outputs.begin * window_.y.stride - window_.y.padding);
}

BlockFetcher::Region PaddedInputs::region(const ImageBlock& block, Range channels) const {
  return frames_.region({block.images, lines_under(block.lines)}, channels);
}

Pixels PaddedInputs::read(int share, const ImageBlock& block, Range channels) const {
  const auto [top, bottom] = lines_under(block.lines);
  const auto [data, image, line, pixel] = strides_;
  const Pixels firsts{copies_
                          ? rooms_[share]
                          : frames_.in_place({block.images, {top, bottom}}, channels.begin).data,
                      image, line * window_.y.stride, pixel * window_.x.stride};
  if (!copies_) return firsts;
  const Range inside{max(top, 0), min(bottom, frames_.height)};
  const int64_t start = (inside.begin - top) * line + window_.x.padding * pixel;
  for (int64_t i = 0; i < length(block.images); ++i) {
    float* const room = firsts.data + i * image;
    int64_t done = 0;
    for (int64_t y = 0; y < length(inside); ++y) {
      fill(room + done, start + y * line - done, 0);
      done = start + y * line + frames_.width * pixel;
    }
    fill(room + done, (bottom - top) * line - done, 0);
  }
  if (length(inside) > 0) {
    frames_.copy_to({firsts.data + start, image, line, pixel}, {block.images, inside}, channels);
  }
  return firsts;
}

void pack_filters(const Convolution& task, int64_t group, Range filters, const PackedFilters& to) {
  move_filters<false>(task, group, filters, to);
}

void unpack_filters(const Convolution& task, int64_t group, Range filters,
                    const PackedFilters& from) {
  move_filters<true>(task, group, filters, from);
}

void pack_panels(const Convolution& task, int64_t group, Range filters, float* to) {
  const int64_t channels = task.window.channels / task.groups;
  const int64_t rows = taps_of(task.window) * channels;
  for_each_panel(length(filters), [&](Range panel) {
    const int64_t width = whole_vectors(length(panel));
    float* const matrix = to + panel.begin * rows;
    if (width != length(panel)) fill(matrix, rows * width, 0);
    pack_filters(task, group, shifted(panel, filters.begin), {matrix, channels * width, width});
  });
}

}  // namespace FIRESTEEL_SIMD
