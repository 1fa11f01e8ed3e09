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

}  // namespace FIRESTEEL_SIMD
