#pragma once

#include <ATen/core/Tensor.h>

#include <string_view>

namespace firesteel::detail {

/// These give bytes of shape [height, width, channels]: RGB, or for a PNG perhaps RGBA.
at::Tensor decode_png(std::string_view bytes, int64_t max_pixels);
at::Tensor decode_jpeg(std::string_view bytes, int64_t max_pixels);

/// Refuses more than `max_pixels`, and more than `possible`, which is all the file could hold.
void check_image_size(uint64_t width, uint64_t height, int64_t max_pixels, uint64_t possible);

}  // namespace firesteel::detail
