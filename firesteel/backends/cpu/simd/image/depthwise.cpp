// Each lane of a vector has a channel of its own, with its one filter.

#include "firesteel/backends/cpu/simd/image/convolution.h"
#include "firesteel/backends/cpu/simd/image/indexed_product.h"
#include "firesteel/backends/cpu/simd/image/weight_sums.h"

namespace FIRESTEEL_SIMD {
namespace {

// Its weight is that of a convolution from one channel to all the filters.
Convolution as_one_group(Convolution task) {
  task.window.channels = task.groups = 1;
  task.weight.filter_stride = task.weight.group_stride;
  return task;
}

Division divide_depthwise(const Convolution& task, const Window& window) {
  const int64_t vectors =
      window.images * outputs_of_image(task.window) * ceil_div(task.filters, kLanes);
  // The lines under a window should stay in the nearest cache. Planes are read one by one anyway.
  const int64_t most_channels = frames_in(task).has_planes() ? 16 : taps_of(window) > 9 ? 32 : 128;
  return Division({vectors * (4 + taps_of(task.window) / 2), window.images, window.y.out,
                   window.x.out, max(256, 2 * reach(window.y) * window.x.out), 1, task.filters,
                   most_channels, 4, 4});
}

PaddedInputs inputs_of_part(const Frames& frames, Window window, const Division& division) {
  window.channels = division.widest;
  return {frames, window, division.shares, division.images, division.lines};
}

// The outputs whose windows reach each run of `stride` inputs, as a window over the outputs.
Window::Axis seen_from_inputs(const Window::Axis& axis) {
  const int64_t before = max(0, reach(axis) - 1 - axis.padding) / axis.stride;
  const int64_t after = (axis.stride - 1 + axis.padding) / axis.stride;
  return {axis.out, ceil_div(axis.in, axis.stride), before + 1 + after, 1, before};
}

// The place in that window of the output whose `tap` lies on the run's input `phase`, or -1.
int64_t place_of_tap(const Window::Axis& axis, int64_t phase, int64_t tap) {
  const int64_t distance = phase + axis.padding - tap * axis.dilation;
  return distance % axis.stride == 0 ? seen_from_inputs(axis).padding + distance / axis.stride : -1;
}

struct DepthwiseBlock {
  int64_t channels;
  int64_t taps;
  const int32_t* patch;
  int64_t pixels;
  const float* in;
  const int32_t* windows;
  BlockFetcher* ahead;
};

void weigh_windows(const DepthwiseBlock block, const float* weight, const int32_t* weight_rows,
                   const float* bias, bool has_relu, float* out, const int32_t* out_rows) {
  constexpr int kPixels = 8;
  for (int64_t first = 0; first < block.pixels; first += kPixels) {
    const int64_t last = min(kPixels, block.pixels - first) - 1;
    block.ahead->fetch(kPixels * block.taps * ceil_div(block.channels, kLanes));
    const float* in[kPixels];
#pragma GCC unroll 8
    for (int i = 0; i < kPixels; ++i) in[i] = block.in + block.windows[first + min(i, last)];
    for_each_vector(block.channels, [&](auto at) FIRESTEEL_INLINE {
      Vec sums[kPixels];
      const Vec start = bias == nullptr ? zeros() : at.load(bias);
#pragma GCC unroll 8
      for (Vec& sum : sums) sum = start;
      for (int64_t tap = 0; tap < block.taps; ++tap) {
        const Vec factor = at.load(weight + weight_rows[tap]);
        auto under = at;
        under.index += block.patch[tap];
#pragma GCC unroll 8
        for (int i = 0; i < kPixels; ++i) sums[i] += factor * under.load(in[i]);
      }
#pragma GCC unroll 8
      for (int i = 0; i < kPixels; ++i) {
        at.store(out + out_rows[first + min(i, last)], has_relu ? relu(sums[i]) : sums[i]);
      }
    });
  }
}

void add_tap_sums(const DepthwiseBlock block, const Pixels gradient, float* out, int64_t stride) {
  constexpr int kTaps = 9;
  constexpr int64_t kPixels = 32;  // Their inputs stay in the nearest cache.
  for (int64_t first = 0; first < block.taps; first += kTaps) {
    const int64_t last = min(kTaps, block.taps - first) - 1;
    const float* in[kTaps];
#pragma GCC unroll 9
    for (int i = 0; i < kTaps; ++i) in[i] = block.in + block.patch[first + min(i, last)];
    for (int64_t begin = 0; begin < block.pixels; begin += kPixels) {
      for_each_vector(block.channels, [&](auto at) FIRESTEEL_INLINE {
        block.ahead->fetch(kPixels * (last + 1));
        Vec sums[kTaps];
#pragma GCC unroll 9
        for (Vec& sum : sums) sum = zeros();
        for (int64_t pixel = begin; pixel < min(block.pixels, begin + kPixels); ++pixel) {
          const Vec factor = at.load(gradient.data + pixel * gradient.pixel);
          auto under = at;
          under.index += block.windows[pixel];
#pragma GCC unroll 9
          for (int i = 0; i < kTaps; ++i) sums[i] += factor * under.load(in[i]);
        }
#pragma GCC unroll 9
        for (int i = 0; i < kTaps; ++i) {
          float* const row = out + (first + min(i, last)) * stride;
          if (i <= last) at.store(row, at.load(row) + sums[i]);
        }
      });
    }
  }
}

}  // namespace

void gather_depthwise(const Convolution& task) {
  const Window& window = task.window;
  const int64_t taps = taps_of(window);
  const Division division = divide_depthwise(task, window);
  const int64_t most_lines = division.images * division.lines;
  const int64_t most_pixels = most_lines * window.x.out;
  const PaddedInputs inputs = inputs_of_part(frames_in(task), window, division);
  const BlockOutputs outputs(frames_out(task), division.shares, most_lines, division.widest);
  const Rooms<float> weights(division.shares, taps * division.widest);
  const Rooms<int32_t> tables(division.shares, 2 * taps + 2 * most_pixels);
  for_each_share(division.shares, [&](int share) {
    int32_t* const patch = tables[share];
    int32_t* const weight_rows = patch + taps;
    int32_t* const windows = weight_rows + taps;
    int32_t* const out_rows = windows + most_pixels;
    list_patch(window, inputs.strides(), 1, patch);
    list_steps(taps, division.widest, weight_rows);
    division.for_each_part(share, [&](int64_t /*group*/, Range channels) {
      pack_filters(as_one_group(task), 0, channels, {weights[share], division.widest, 0});
      division.for_each_block(share, [&](const ImageBlock& block, const ImageBlock& next) {
        const Pixels in = inputs.read(share, block, channels);
        const int64_t pixels = list_pixels(in, block, window.x.out, windows);
        BlockFetcher ahead(inputs.region(next, channels), frames_out(task).region(next, channels),
                           pixels * taps * ceil_div(length(channels), kLanes));
        outputs.write(share, block, channels, [&](const Pixels& out) {
          list_pixels(out, block, window.x.out, out_rows);
          weigh_windows({length(channels), taps, patch, pixels, in.data, windows, &ahead},
                        weights[share], weight_rows, bias_from(task, channels.begin), task.relu,
                        out.data, out_rows);
        });
      });
    });
  });
}

// The inputs that are a whole number of strides apart, a phase, gather from the same few taps.
void scatter_depthwise(const Convolution& task) {
  const Window::Axis y = task.window.y;
  const Window::Axis x = task.window.x;
  const Window runs{task.window.images, task.filters, seen_from_inputs(y), seen_from_inputs(x)};
  const int64_t taps = taps_of(task.window);
  const Division division = divide_depthwise(task, runs);
  const int64_t most_lines = division.images * division.lines;
  const int64_t most_pixels = most_lines * runs.x.out;
  const PaddedInputs sources = inputs_of_part(frames_out(task), runs, division);
  const BlockOutputs results(frames_in(task), division.shares, most_lines * y.stride,
                             division.widest);
  const Rooms<float> weights(division.shares, taps * division.widest);
  const Rooms<int32_t> tables(division.shares, 2 * taps + 2 * most_pixels);
  for_each_share(division.shares, [&](int share) {
    int32_t* const patch = tables[share];
    int32_t* const weight_rows = patch + taps;
    int32_t* const windows = weight_rows + taps;
    int32_t* const out_rows = windows + most_pixels;
    division.for_each_part(share, [&](int64_t /*group*/, Range channels) {
      pack_filters(as_one_group(task), 0, channels, {weights[share], division.widest, 0});
      division.for_each_block(share, [&](const ImageBlock& block, const ImageBlock& next) {
        const Pixels in = sources.read(share, block, channels);
        const Range lines{block.lines.begin * y.stride, min(y.in, block.lines.end * y.stride)};
        BlockFetcher ahead(
            sources.region(next, channels),
            frames_in(task).region(
                {next.images, {next.lines.begin * y.stride, next.lines.end * y.stride}}, channels),
            length(block.images) * length(block.lines) * runs.x.out * taps *
                ceil_div(length(channels), kLanes));
        results.write(share, {block.images, lines}, channels, [&](const Pixels& out) {
          for (int64_t phase = 0; phase < y.stride * x.stride; ++phase) {
            const int64_t top = phase / x.stride;
            const int64_t left = phase % x.stride;
            int64_t count = 0;
            for (int64_t tap = 0; tap < taps; ++tap) {
              const int64_t i = place_of_tap(y, top, tap / x.size);
              const int64_t j = place_of_tap(x, left, tap % x.size);
              if (i < 0 || j < 0) continue;
              patch[count] = static_cast<int32_t>(i * in.line + j * in.pixel);
              weight_rows[count++] = static_cast<int32_t>(tap * division.widest);
            }
            const ImageBlock part{block.images, {0, ceil_div(length(lines) - top, y.stride)}};
            const int64_t width = ceil_div(x.in - left, x.stride);
            const int64_t pixels = list_pixels(in, part, width, windows);
            list_pixels({nullptr, out.image, out.line * y.stride, out.pixel * x.stride}, part,
                        width, out_rows);
            weigh_windows({length(channels), count, patch, pixels, in.data, windows, &ahead},
                          weights[share], weight_rows, bias_from(task, channels.begin), task.relu,
                          out.data + top * out.line + left * out.pixel, out_rows);
          }
        });
      });
    });
  });
}

void correlate_depthwise(const Convolution& task) {
  const Window& window = task.window;
  const Convolution joined = as_one_group(task);
  const Division division = divide_depthwise(task, window);
  const int64_t most_pixels = division.images * division.lines * window.x.out;
  const Frames from = frames_out(task);
  const bool copies =
      from.has_planes() || from.image_stride != outputs_of_image(window) * from.pixel_stride;
  const PaddedInputs inputs = inputs_of_part(frames_in(task), window, division);
  const WeightSums sums(joined, division);
  const Rooms<float> gradients(division.shares, copies ? most_pixels * division.widest : 0);
  const Rooms<int32_t> tables(division.shares, sums.rows + most_pixels);
  for_each_share(division.shares, [&](int share) {
    int32_t* const patch = tables[share];
    int32_t* const windows = patch + sums.rows;
    list_patch(window, inputs.strides(), 1, patch);
    division.for_each_part(share, [&](int64_t /*group*/, Range channels) {
      sums.sum_part(share, 0, channels, [&](float* sum) {
        division.for_each_block(share, [&](const ImageBlock& block, const ImageBlock& next) {
          const Pixels in = inputs.read(share, block, channels);
          const int64_t pixels = list_pixels(in, block, window.x.out, windows);
          const Pixels gradient =
              copies ? dense_pixels(gradients[share], block, window.x.out, division.widest)
                     : from.in_place(block, channels.begin);
          if (copies) from.copy_to(gradient, block, channels);
          BlockFetcher ahead(inputs.region(next, channels), from.region(next, channels),
                             pixels * sums.rows * ceil_div(length(channels), kLanes));
          add_tap_sums({length(channels), sums.rows, patch, pixels, in.data, windows, &ahead},
                       gradient, sum, sums.stride);
          sums.add_to_bias(sum, length(channels), gradient, pixels);
        });
      });
    });
  });
  sums.finish();
}

}  // namespace FIRESTEEL_SIMD
