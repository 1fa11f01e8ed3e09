#include "firesteel/backends/cpu/simd/window.h"

namespace FIRESTEEL_SIMD {
namespace {

using Longs = int64_t __attribute__((vector_size(8 * kLanes)));

template <class At>
Ints load_indices(At at, const int64_t* row) {
  Longs indices{};
  __builtin_memcpy(&indices, row + at.index, at.size() * sizeof(int64_t));
  return __builtin_convertvector(indices, Ints);
}

template <class At>
void store_indices(At at, int64_t* row, Ints places) {
  const auto indices = __builtin_convertvector(places, Longs);
  __builtin_memcpy(row + at.index, &indices, at.size() * sizeof(int64_t));
}

/// Calls `visit(offset of the output, at, for_each_input)` for the outputs of one image.
template <class F>
FIRESTEEL_INLINE inline void for_each_output(const Window window, int64_t image, const F& visit) {
  int64_t output = image * outputs_of_image(window) * window.channels;
  for (int64_t i = 0; i < window.y.out; ++i) {
    const Range ys = covered(window.y, i);
    for (int64_t j = 0; j < window.x.out; ++j, output += window.channels) {
      const Range xs = covered(window.x, j);
      const auto for_each_input = [&](const auto& take) FIRESTEEL_INLINE {
        for (int64_t y = ys.begin; y < ys.end; ++y) {
#pragma GCC unroll 1
          for (int64_t x = xs.begin; x < xs.end; ++x) take(static_cast<int>(y * window.x.in + x));
        }
      };
      for_each_vector(window.channels,
                      [&](auto at) FIRESTEEL_INLINE { visit(output, at, for_each_input); });
    }
  }
}

int shares_of_pooling(const Window& window) {
  return shares_for_pass(window.images * image_size(window), 8);
}

}  // namespace

void max_pool(const MaxPool& task) {
  const Window& window = task.window;
  for_each_index(window.images, shares_of_pooling(window), [=](int64_t image) {
    const float* const in = task.in + image * image_size(window);
    for_each_output(window, image, [=](int64_t output, auto at, const auto& for_each_input) {
      // As in LibTorch: the first of equals wins, and the last NaN.
      Vec largest = broadcast(-kInfinity);
      Ints places = Ints{} - 1;
      for_each_input([&](int place) FIRESTEEL_INLINE {
        const Vec x = at.load(in + place * window.channels);
        const Ints wins = (x > largest) | (x != x) | (places < 0);  // NOLINT(misc-redundant-*)
        largest = wins ? x : largest;
        places = wins ? Ints{} + place : places;
      });
      at.store(task.out + output, largest);
      store_indices(at, task.indices + output, places);
    });
  });
}

// Each lane has an output of its own. A place in the padding is moved to the edge of the image,
// which only repeats a value of the window.
void max_pool_planes(const MaxPool& task) {
  const Window& window = task.window;
  const int64_t outputs = outputs_of_image(window);
  const int64_t taps = window.y.size * window.x.size;
  const Scratch memory(taps * whole_vectors(outputs));
  auto* const table = reinterpret_cast<Ints*>(memory.data);
  const auto inside = [](const Window::Axis& axis, int64_t output, int64_t tap) {
    return max(0, min(output * axis.stride - axis.padding + tap, axis.in - 1));
  };
  for (int64_t i = 0; i < whole_vectors(outputs); ++i) {
    for (int64_t tap = 0; tap < taps; ++tap) {
      table[i / kLanes * taps + tap][i % kLanes] = static_cast<int32_t>(
          inside(window.y, i / window.x.out, tap / window.x.size) * window.x.in +
          inside(window.x, i % window.x.out, tap % window.x.size));
    }
  }
  for_each_index(window.images, shares_of_pooling(window), [=](int64_t image) {
    const float* const in = task.in + image * image_size(window);
    for_each_vector(outputs, [=](auto at) {
      const Ints* const candidates = table + at.index / kLanes * taps;
      Vec largest = broadcast(-kInfinity);
      Ints places = candidates[0];
      for (int64_t tap = 0; tap < taps; ++tap) {
        const Vec x = gather(in, candidates[tap]);
        const Ints wins = (x > largest) | (x != x);  // NOLINT(misc-redundant-*)
        largest = wins ? x : largest;
        places = wins ? candidates[tap] : places;
      }
      at.store(task.out + image * outputs, largest);
      store_indices(at, task.indices + image * outputs, places);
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
    for_each_output(window, image, [=](int64_t output, auto at, const auto& for_each_input) {
      Vec gradient = at.load(task.in + output);
      if (task.gate != nullptr) gradient = gated(gradient, at.load(task.gate + output));
      const Ints places = load_indices(at, task.indices + output);
      for_each_input([&](int place) FIRESTEEL_INLINE {
        float* const pixel = out + place * window.channels;
        const Vec share = places == place ? gradient : Vec{};
        at.store(pixel, visits_once ? share : at.load(pixel) + share);
      });
    });
  });
}

}  // namespace FIRESTEEL_SIMD
