#include "firesteel/backends/cpu/simd/image/window.h"

namespace FIRESTEEL_SIMD {
namespace {

// LibTorch's indices have 64 bits, so a vector of places takes two vectors of them.
constexpr hn::Repartition<int64_t, IntTag> kLongs;
constexpr hn::Half<IntTag> kHalfInts;

Ints load_indices(Whole at, const int64_t* row) {
  static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);
  const Ints low = hn::BitCast(kInts, hn::LoadU(kLongs, row + at.index));
  const Ints high = hn::BitCast(kInts, hn::LoadU(kLongs, row + at.index + kLanes / 2));
  return hn::ConcatEven(kInts, high, low);
}

void store_indices(Whole at, int64_t* row, Ints places) {
  row += at.index;
  hn::StoreU(hn::PromoteTo(kLongs, hn::LowerHalf(kHalfInts, places)), kLongs, row);
  hn::StoreU(hn::PromoteTo(kLongs, hn::UpperHalf(kHalfInts, places)), kLongs, row + kLanes / 2);
}

FIRESTEEL_INLINE inline Ints load_indices(Partial at, const int64_t* row) {
  int64_t indices[kLanes] = {};
  __builtin_memcpy(indices, row + at.index, at.size() * sizeof(int64_t));
  return load_indices(Whole{0}, indices);
}

FIRESTEEL_INLINE inline void store_indices(Partial at, int64_t* row, Ints places) {
  int64_t indices[kLanes];
  store_indices(Whole{0}, indices, places);
  __builtin_memcpy(row + at.index, indices, at.size() * sizeof(int64_t));
}

// Lane by lane, since the instruction that gathers is slow on many processors.
FIRESTEEL_INLINE inline Vec gather(const float* from, const int32_t* places) {
  float lanes[kLanes];
#pragma GCC unroll 16
  for (int lane = 0; lane < kLanes; ++lane) lanes[lane] = from[places[lane]];
  return load(lanes);
}

/// The largest value so far in each lane, and its place in the image.
struct Maximum {
  Vec value = broadcast(-kInfinity);
  Ints place;

  // As in LibTorch: the first of equals wins, and the last NaN.
  FIRESTEEL_INLINE void take(Vec x, Ints where) {
    const Mask wins = hn::Or(x > value, hn::IsNaN(x));
    value = select(wins, x, value);
    place = hn::IfThenElse(hn::RebindMask(kInts, wins), where, place);
  }
};

/// Calls `visit(offset of the output, at, first place, for_each_input)` for some lines of
/// one image's outputs.
template <class F>
FIRESTEEL_INLINE inline void for_each_output(const Window window, int64_t image, Range lines,
                                             const F& visit) {
  int64_t output = (image * window.y.out + lines.begin) * window.x.out * window.channels;
  for (int64_t i = lines.begin; i < lines.end; ++i) {
    const Range ys = covered(window.y, i);
    for (int64_t j = 0; j < window.x.out; ++j, output += window.channels) {
      const Range xs = covered(window.x, j);
      const auto first = static_cast<int>(ys.begin * window.x.in + xs.begin);
      const auto for_each_input = [&](const auto& take) FIRESTEEL_INLINE {
        for (int64_t y = ys.begin; y < ys.end; ++y) {
#pragma GCC unroll 1
          for (int64_t x = xs.begin; x < xs.end; ++x) take(static_cast<int>(y * window.x.in + x));
        }
      };
      for_each_vector(window.channels,
                      [&](auto at) FIRESTEEL_INLINE { visit(output, at, first, for_each_input); });
    }
  }
}

int shares_of_pooling(const Window& window) {
  return shares_for_pass(window.images * image_size(window), 8);
}

// For windows of 2x2 that do not overlap. A line's last vector runs on into the next lines, which
// are written later. Only at the end of a share must it stop.
void halve_planes(const MaxPool task, Range planes) {
  const int64_t width = task.window.x.in;
  const int64_t outputs = task.window.x.out;
  const int64_t height = task.window.y.out;
  const Ints steps = hn::Iota(kInts, 0) + hn::Iota(kInts, 0);
  for (int64_t plane = planes.begin; plane < planes.end; ++plane) {
    const float* const in = task.in + plane * image_size(task.window);
    for (int64_t y = 0; y < height; ++y) {
      const int64_t line = (plane * height + y) * outputs;
      const auto pool = [&](auto at, auto left, auto right) FIRESTEEL_INLINE {
        const int first = static_cast<int>(2 * (y * width + at.index));
        Maximum largest{.place = steps + hn::Set(kInts, first)};
#pragma GCC unroll 2
        for (int i = 0; i < 2; ++i) {
          const int place = first + i * static_cast<int>(width);
          const Vec low = left.load(in + place);
          const Vec high = right.load(in + place);
          largest.take(hn::ConcatEven(kFloats, high, low), steps + hn::Set(kInts, place));
          largest.take(hn::ConcatOdd(kFloats, high, low), steps + hn::Set(kInts, place + 1));
        }
        at.store(task.out + line, largest.value);
        store_indices(at, task.indices + line, largest.place);
      };
      const bool may_run_on = (planes.end - 1 - plane) * height * outputs >= kLanes;
      for (int64_t x = 0; x < outputs; x += kLanes) {
        const int64_t count = min(kLanes, outputs - x);
        if (may_run_on || count == kLanes) {
          pool(Whole{x}, Whole{0}, Whole{kLanes});
        } else {
          pool(Partial{x, count}, Partial{0, min(kLanes, 2 * count)},
               Partial{kLanes, max(0, 2 * count - kLanes)});
        }
      }
    }
  }
}

}  // namespace

void max_pool(const MaxPool& task) {
  const Window& window = task.window;
  for_each_index(window.images * window.y.out, shares_of_pooling(window), [=](int64_t line) {
    const int64_t image = line / window.y.out;
    const float* const in = task.in + image * image_size(window);
    for_each_output(window, image, shifted({0, 1}, line % window.y.out),
                    [=](int64_t output, auto at, int first, const auto& for_each_input) {
                      Maximum largest{.place = hn::Set(kInts, first)};
                      for_each_input([&](int place) FIRESTEEL_INLINE {
                        largest.take(at.load(in + place * window.channels), hn::Set(kInts, place));
                      });
                      at.store(task.out + output, largest.value);
                      store_indices(at, task.indices + output, largest.place);
                    });
  });
}

// Each lane has an output of its own. A place in the padding is moved to the edge of the image,
// which only repeats a value of the window.
void max_pool_planes(const MaxPool& task) {
  const Window& window = task.window;
  const auto halves = [](const Window::Axis& axis) {
    return axis.size == 2 && axis.stride == 2 && axis.padding == 0 && 2 * axis.out <= axis.in;
  };
  if (halves(window.y) && halves(window.x)) {
    const int shares = shares_of_pooling(window);
    return for_each_share(
        shares, [&](int share) { halve_planes(task, part_of(window.images, share, shares)); });
  }
  const int64_t outputs = outputs_of_image(window);
  const int64_t taps = taps_of(window);
  const Scratch memory(taps * whole_vectors(outputs));
  auto* const table = reinterpret_cast<int32_t*>(memory.data);
  const auto inside = [](const Window::Axis& axis, int64_t output, int64_t tap) {
    return max(0, min(output * axis.stride - axis.padding + tap, axis.in - 1));
  };
  for (int64_t i = 0; i < whole_vectors(outputs); ++i) {
    for (int64_t tap = 0; tap < taps; ++tap) {
      table[(i / kLanes * taps + tap) * kLanes + i % kLanes] = static_cast<int32_t>(
          inside(window.y, i / window.x.out, tap / window.x.size) * window.x.in +
          inside(window.x, i % window.x.out, tap % window.x.size));
    }
  }
  for_each_index(window.images, shares_of_pooling(window), [=](int64_t image) {
    const float* const in = task.in + image * image_size(window);
    for_each_vector(outputs, [=](auto at) {
      const int32_t* places = table + at.index * taps;
      Maximum largest{.place = hn::Load(kInts, places)};
      for (int64_t tap = 0; tap < taps; ++tap, places += kLanes) {
        largest.take(gather(in, places), hn::Load(kInts, places));
      }
      at.store(task.out + image * outputs, largest.value);
      store_indices(at, task.indices + image * outputs, largest.place);
    });
  });
}

void max_pool_planes_backward(const MaxPool& task) {
  const int64_t size = image_size(task.window);
  const int64_t outputs = outputs_of_image(task.window);
  for_each_index(task.window.images, shares_of_pooling(task.window), [=](int64_t plane) {
    float* const out = task.out + plane * size;
    fill(out, size, 0);
    const int64_t* const indices = task.indices + plane * outputs;
    for_each_vector(outputs, [&](auto at) {
      Vec gradient = at.load(task.in + plane * outputs);
      if (task.gate != nullptr) gradient = gated(gradient, at.load(task.gate + plane * outputs));
      float lanes[kLanes];
      store(lanes, gradient);
      for (int64_t i = 0; i < at.size(); ++i) {
        const int64_t place = indices[at.index + i];
        if (place >= 0 && place < size) out[place] += lanes[i];
      }
    });
  });
}

void max_pool_backward(const MaxPool& task) {
  const Window& window = task.window;
  const auto tiles = [](const Window::Axis& axis) {
    return axis.size == axis.stride && axis.out * axis.stride - axis.padding >= axis.in;
  };
  const bool visits_once = tiles(window.y) && tiles(window.x);
  for_each_index(window.images, shares_of_pooling(window), [=](int64_t image) {
    float* const out = task.out + image * image_size(window);
    if (!visits_once) fill(out, image_size(window), 0);
    for_each_output(window, image, {0, window.y.out},
                    [=](int64_t output, auto at, int, const auto& for_each_input) {
                      Vec gradient = at.load(task.in + output);
                      if (task.gate != nullptr)
                        gradient = gated(gradient, at.load(task.gate + output));
                      const Ints places = load_indices(at, task.indices + output);
                      for_each_input([&](int place) FIRESTEEL_INLINE {
                        float* const pixel = out + place * window.channels;
                        const Mask won = hn::RebindMask(kFloats, places == hn::Set(kInts, place));
                        const Vec share = hn::IfThenElseZero(won, gradient);
                        at.store(pixel, visits_once ? share : at.load(pixel) + share);
                      });
                    });
  });
}

}  // namespace FIRESTEEL_SIMD
