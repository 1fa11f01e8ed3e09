#pragma once

#include "firesteel/backends/cpu/simd/image/image.h"

namespace FIRESTEEL_SIMD {

/// The inputs under the window of output `i`, without the padding.
inline Range covered(const Window::Axis& axis, int64_t i) {
  const int64_t first = i * axis.stride - axis.padding;
  return {max(first, 0), min(first + axis.size, axis.in)};
}

inline int64_t image_size(const Window& window) {
  return window.y.in * window.x.in * window.channels;
}

inline int64_t outputs_of_image(const Window& window) { return window.y.out * window.x.out; }

inline int64_t taps_of(const Window& window) { return window.y.size * window.x.size; }

/// From the first input under so many neighbouring windows to the last.
inline int64_t reach(const Window::Axis& axis, int64_t windows = 1) {
  return (windows - 1) * axis.stride + (axis.size - 1) * axis.dilation + 1;
}

/// The width of the input with its padding, and with all that the windows cover.
inline int64_t padded_size(const Window::Axis& axis) {
  return max(axis.padding + axis.in, reach(axis, axis.out));
}

inline int64_t length(Range range) { return range.end - range.begin; }
inline Range shifted(Range range, int64_t by) { return {range.begin + by, range.end + by}; }

}  // namespace FIRESTEEL_SIMD
