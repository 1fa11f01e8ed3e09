#include "firesteel/logging/sinks/png.h"

#include <zlib.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace firesteel::detail {
namespace {

std::string big_endian(uint32_t value) {
  return {char(value >> 24), char(value >> 16), char(value >> 8), char(value)};
}

std::string png_chunk(const std::string& type, const std::string& data) {
  const std::string body = type + data;
  const uLong sum = crc32_z(0, reinterpret_cast<const Bytef*>(body.data()), body.size());
  return big_endian(data.size()) + body + big_endian(sum);
}

}  // namespace

std::string encode_png(const LogImage& image) {
  const int64_t stride = image.width * image.channels;
  std::vector<Bytef> rows;
  for (int64_t y = 0; y < image.height; ++y) {
    rows.push_back(0);  // The row has no filter.
    const auto row = image.pixels.begin() + y * stride;
    rows.insert(rows.end(), row, row + stride);
  }
  uLongf size = compressBound(rows.size());
  std::string packed(size, '\0');
  if (compress(reinterpret_cast<Bytef*>(packed.data()), &size, rows.data(), rows.size()) != Z_OK) {
    throw LogRejected("cannot compress an image");
  }
  packed.resize(size);
  constexpr char kBits = 8;
  const char colour_type = image.channels == 1 ? '\0' : image.channels == 3 ? '\2' : '\6';
  const std::string header =
      big_endian(image.width) + big_endian(image.height) + std::string{kBits, colour_type, 0, 0, 0};
  return "\x89PNG\r\n\x1a\n" + png_chunk("IHDR", header) + png_chunk("IDAT", packed) +
         png_chunk("IEND", "");
}

LogImage heat_map(const LogMatrix& matrix) {
  constexpr std::array<double, 3> kBlue{29, 78, 216};
  constexpr std::array<uint8_t, 3> kRed{220, 38, 38};
  double largest = 0;
  for (const double value : matrix.values) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  const int64_t cell = std::max<int64_t>(1, 320 / std::max(matrix.rows, matrix.columns));
  LogImage image{.height = matrix.rows * cell, .width = matrix.columns * cell, .channels = 3};
  for (int64_t y = 0; y < image.height; ++y) {
    for (int64_t x = 0; x < image.width; ++x) {
      const double value = matrix.values[y / cell * matrix.columns + x / cell];
      const double depth = largest > 0 ? std::abs(value) / largest : 0;
      for (size_t c = 0; c < 3; ++c) {
        image.pixels.push_back(std::isfinite(value) ? uint8_t(255 + depth * (kBlue[c] - 255))
                                                    : kRed[c]);
      }
    }
  }
  return image;
}

}  // namespace firesteel::detail
