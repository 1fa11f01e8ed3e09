#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace firesteel::detail {

/// The bytes of a PNG file. `pixels` go row by row, with a pixel's channels together: 1 (grey),
/// 3 (RGB) or 4 (RGBA).
std::string encode_png(std::span<const uint8_t> pixels, int64_t height, int64_t width,
                       int64_t channels);

}  // namespace firesteel::detail
