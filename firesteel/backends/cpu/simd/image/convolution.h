#pragma once

// The ways to convolve, among which convolution.cpp chooses. Gathering writes the output,
// scattering the input, and correlating the gradients of the weight and the bias.

#include "firesteel/backends/cpu/simd/image/layout.h"

namespace FIRESTEEL_SIMD {

/// Swaps the input with the output, and the channels with the filters. The window stays.
inline Convolution with_sides_swapped(Convolution task) {
  const Convolution given = task;
  task.window.channels = given.filters;
  task.filters = given.window.channels;
  task.in = given.out;
  task.out = given.in;
  task.weight.filter_stride = given.weight.channel_stride;
  task.weight.channel_stride = given.weight.filter_stride;
  return task;
}

inline int64_t products_of(const Convolution& task) {
  const Window& window = task.window;
  return window.images * outputs_of_image(window) * taps_of(window) * window.channels *
         whole_vectors(task.filters / task.groups);
}

/// So many columns of this depth stay in the second-level cache.
inline int64_t columns_that_fit(int64_t depth) { return max(64, 65536 / max(1, depth)); }

inline bool is_pointwise(const Window& window) {
  const auto is = [](const Window::Axis& axis) {
    return axis.size == 1 && axis.stride == 1 && axis.padding == 0;
  };
  return is(window.y) && is(window.x);
}

inline const float* bias_from(const Convolution& task, int64_t first) {
  return task.bias == nullptr ? nullptr : task.bias + first;
}

// For any task.
void gather_directly(const Convolution& task);
void scatter_directly(const Convolution& task);
void correlate_directly(const Convolution& task);

// For a pointwise task whose input and output are in planes.
void gather_planes(const Convolution& task);

// For as many groups as there are channels and filters.
void gather_depthwise(const Convolution& task);
void scatter_depthwise(const Convolution& task);
void correlate_depthwise(const Convolution& task);

// For windows of 3x3 with strides and dilations of 1, in tiles of 2x2 or 4x4 outputs.
void gather_in_tiles(const Convolution& task, int tile);
/// Returns false if the result is not that of the direct way, which must then be taken.
bool correlate_in_tiles(const Convolution& task, int tile);

}  // namespace FIRESTEEL_SIMD
