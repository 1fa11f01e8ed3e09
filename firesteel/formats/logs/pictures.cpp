#include "firesteel/formats/logs/pictures.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "firesteel/formats/images/png_writer.h"

namespace firesteel::detail {

std::string png_of(const LogImage& image) {
  try {
    return encode_png(image.pixels, image.height, image.width, image.channels);
  } catch (const Error& error) {
    throw LogRejected(error.what());
  }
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
