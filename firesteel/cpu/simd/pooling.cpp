#include "firesteel/cpu/simd/window.h"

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
