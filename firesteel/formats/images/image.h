#pragma once

#include <ATen/core/Tensor.h>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "firesteel/io/file_error.h"

namespace firesteel {

/// The channels of an image. Alpha is dropped, or added as opaque.
enum class ImageMode : uint8_t {
  unchanged = 0,  ///< The file's own channels, and for a palette its indices.
  gray = 1,
  rgb = 3,
  rgba = 4,
};

struct ImageOptions {
  /// Every file is converted to this. No mode changes the depth of the values.
  ImageMode mode = ImageMode::rgb;
  /// A larger image is refused before it is decoded.
  int64_t max_pixels = int64_t{1} << 27;
  /// Turns and mirrors the image as its EXIF orientation says.
  bool upright = true;
  /// Which page of a TIFF or frame of a WebP to read, from 0. A file that has several needs it.
  std::optional<int64_t> frame;
  /// For `read_image_folder`: the classes in the order of their labels, such as another folder's.
  std::vector<std::string> classes;
};

/// Reads a PNG, JPEG, WebP, TIFF or BMP, told apart by content, with the shape
/// [channels, height, width]. The type is the file's: bytes up to 8 bits, uint16 up to 16, and for
/// a TIFF any type of number. Throws a FileError.
FIRESTEEL_API at::Tensor read_image(const std::filesystem::path& path,
                                    const ImageOptions& options = {});

}  // namespace firesteel
