#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

#include "firesteel/data/random.h"

/// Functions of images of shape [..., channels, height, width], with torchvision's results. None
/// changes its argument, though a result may share its memory. A batch gets one random draw.
namespace firesteel::transforms {

struct Size {
  int64_t height;
  int64_t width;
};

FIRESTEEL_API at::Tensor crop(const at::Tensor& image, int64_t top, int64_t left, Size size);
FIRESTEEL_API at::Tensor center_crop(const at::Tensor& image, Size size);
/// Crops at a random place, after adding `padding` zeros on each side.
FIRESTEEL_API at::Tensor random_crop(const at::Tensor& image, Size size, Random& random,
                                     int64_t padding = 0);

FIRESTEEL_API at::Tensor horizontal_flip(const at::Tensor& image);
FIRESTEEL_API at::Tensor vertical_flip(const at::Tensor& image);
FIRESTEEL_API at::Tensor random_horizontal_flip(const at::Tensor& image, Random& random,
                                                double probability = 0.5);
FIRESTEEL_API at::Tensor random_vertical_flip(const at::Tensor& image, Random& random,
                                              double probability = 0.5);

enum class Interpolation : uint8_t {
  bilinear,  ///< With antialiasing.
  nearest,   ///< For masks of labels.
};

FIRESTEEL_API at::Tensor resize(const at::Tensor& image, Size size,
                                Interpolation mode = Interpolation::bilinear);
/// Keeps the proportions.
FIRESTEEL_API at::Tensor resize(const at::Tensor& image, int64_t shorter_side,
                                Interpolation mode = Interpolation::bilinear);

/// Bytes and uint16 become float32 from 0 to 1, divided by 255 or by 65535. Reals stay as they are,
/// and other whole numbers are refused.
FIRESTEEL_API at::Tensor to_float(const at::Tensor& image);
/// `(to_float(image) - mean) / deviation`, with one number for each channel or for all.
FIRESTEEL_API at::Tensor normalize(const at::Tensor& image, const std::vector<double>& mean,
                                   const std::vector<double>& deviation);

}  // namespace firesteel::transforms
