#pragma once

// What the decoders of the formats share. Each one reads a file into a DecodedImage, or refuses it.

#include <ATen/core/Tensor.h>

#include <array>
#include <string_view>

#include "firesteel/formats/images/image.h"
#include "firesteel/io/input_file.h"

namespace firesteel::detail {

constexpr uint64_t kMaxImageFileBytes = uint64_t{1} << 30;  // Of a file that is read whole.
constexpr uint64_t kBestDeflateRatio = 1032;

/// What the first channels of a pixel mean.
enum class Colors : uint8_t {
  gray,
  rgb,
  cmyk,     ///< Amounts of ink.
  palette,  ///< An index of one byte.
  bands,    ///< Measurements that are no colors.
};

constexpr int channels_of(Colors colors) {
  return colors == Colors::rgb ? 3 : colors == Colors::cmyk ? 4 : 1;
}

enum class Alpha : uint8_t { none, straight, premultiplied };

struct DecodedImage {
  at::Tensor samples;  ///< [height, width, channels], with a pixel's channels side by side.
  Colors colors = Colors::rgb;
  Alpha alpha = Alpha::none;  ///< The meaning of the channel that follows the colors.
  int orientation = 1;        ///< EXIF's number for how the rows and columns lie.
  std::array<std::array<uint8_t, 3>, 256> palette{};
};

DecodedImage decode_bmp(const InputFile& file, const ImageOptions& options);
DecodedImage decode_jpeg(const InputFile& file, const ImageOptions& options);
DecodedImage decode_png(const InputFile& file, const ImageOptions& options);
DecodedImage decode_tiff(const InputFile& file, const ImageOptions& options);
DecodedImage decode_webp(const InputFile& file, const ImageOptions& options);

/// The image as `read_image` returns it. It may overwrite the samples.
at::Tensor planes_of(const DecodedImage& image, const ImageOptions& options);

/// The orientation in a block of EXIF data, or 1 if it has none.
int exif_orientation(std::string_view exif);

/// Refuses more than `max_pixels`, and more than `possible`, which is all the file could hold.
void check_image_size(uint64_t width, uint64_t height, int64_t max_pixels,
                      uint64_t possible = UINT64_MAX);

/// Which of a file's `count` images the options ask for. Refuses to pick one of several unasked.
int64_t chosen_frame(int64_t count, const ImageOptions& options);

/// An uninitialized CPU tensor. Refuses one that there is no memory for.
at::Tensor image_tensor(at::IntArrayRef shape, at::ScalarType type);

/// Number `index` of a row of numbers of up to 16 `bits`, packed from each byte's highest bit down.
inline unsigned packed_sample(const uint8_t* row, int64_t index, int bits) {
  const int64_t end = (index + 1) * bits;
  unsigned window = 0;
  for (int64_t byte = index * bits / 8; byte * 8 < end; ++byte) window = window << 8 | row[byte];
  return window >> (-end & 7) & ((1U << bits) - 1);
}

}  // namespace firesteel::detail
