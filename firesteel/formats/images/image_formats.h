#pragma once

#include <filesystem>
#include <string_view>

#include "firesteel/formats/images/image_decoders.h"

namespace firesteel::detail {

constexpr std::string_view kReadableImageFormats = "PNG, JPEG, WebP, TIFF or BMP";

struct ImageFormat {
  std::string_view name;
  std::string_view extensions;               ///< In lower case, each followed by a space.
  std::vector<std::string_view> signatures;  ///< How a file starts. A `?` is any byte.
  /// Null for a format that is known only so that an error can name it.
  DecodedImage (*decode)(const InputFile&, const ImageOptions&) = nullptr;
};

/// These give null for a file that is no image.
const ImageFormat* format_by_content(const InputFile& file);
const ImageFormat* format_by_extension(const std::string& lower_case_extension);

/// Refuses a format that has no decoder.
void require_decoder(const ImageFormat& format);

}  // namespace firesteel::detail
