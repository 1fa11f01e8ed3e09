#pragma once

#include <ATen/core/Tensor.h>

#include <filesystem>

#include "firesteel/core/file_error.h"

namespace firesteel {

enum class ImageMode : uint8_t { gray = 1, rgb = 3, rgba = 4 };

struct ImageOptions {
  /// Every file is converted to this. Alpha is dropped, or added as opaque.
  ImageMode mode = ImageMode::rgb;
  /// A larger image is refused before it is decoded.
  int64_t max_pixels = int64_t{1} << 27;
};

/// Reads a PNG or a JPEG, told apart by content, as bytes of shape [channels, height, width].
/// Throws a FileError.
FIRESTEEL_API at::Tensor read_image(const std::filesystem::path& path,
                                    const ImageOptions& options = {});

}  // namespace firesteel
