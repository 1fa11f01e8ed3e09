#include "firesteel/data/transforms.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <cmath>

#include "firesteel/core/error.h"

namespace firesteel::transforms {
namespace {

using detail::concat;
using detail::fail;

Size size_of(std::string_view where, const at::Tensor& image) {
  if (!image.defined() || image.dim() < 3 || image.numel() == 0) {
    fail(where, "expected an image of shape [..., channels, height, width], got ",
         image.defined() ? concat("shape ", image.sizes()) : "no tensor");
  }
  return {image.size(-2), image.size(-1)};
}

// How much larger than a crop the image is.
Size room_for(std::string_view where, const at::Tensor& image, Size size) {
  const Size whole = size_of(where, image);
  if (size.height < 1 || size.width < 1 || size.height > whole.height || size.width > whole.width) {
    fail(where, "expected a size from 1 x 1 to the image's ", whole.height, " x ", whole.width,
         ", got ", size.height, " x ", size.width);
  }
  return {whole.height - size.height, whole.width - size.width};
}

// Older versions of LibTorch cannot flip the wide unsigned types, so those pass as signed.
at::Tensor flipped(const at::Tensor& image, int64_t dim) {
  const at::ScalarType type = image.scalar_type();
  if (!c10::isBarebonesUnsignedType(type)) return image.flip(dim);
  const auto same_size = type == at::kUInt16   ? at::kShort
                         : type == at::kUInt32 ? at::kInt
                                               : at::kLong;
  return image.view(same_size).flip(dim).view(type);
}

at::Tensor flip_by_chance(std::string_view where, const at::Tensor& image, int64_t dim,
                          Random& random, double probability) {
  size_of(where, image);
  if (!(probability >= 0 && probability <= 1)) {
    fail(where, "expected a probability from 0 to 1, got ", probability);
  }
  return random.chance(probability) ? flipped(image, dim) : image;
}

}  // namespace

at::Tensor crop(const at::Tensor& image, int64_t top, int64_t left, Size size) {
  const Size room = room_for("crop", image, size);
  if (top < 0 || left < 0 || top > room.height || left > room.width) {
    fail("crop", "expected a corner from (0, 0) to (", room.height, ", ", room.width, "), got (",
         top, ", ", left, ')');
  }
  return image.narrow(-2, top, size.height).narrow(-1, left, size.width);
}

at::Tensor center_crop(const at::Tensor& image, Size size) {
  const Size room = room_for("center_crop", image, size);
  // Halves go to the even side, as in Python's round.
  const auto half = [](int64_t length) { return std::lrint(static_cast<double>(length) / 2); };
  return crop(image, half(room.height), half(room.width), size);
}

at::Tensor random_crop(const at::Tensor& image, Size size, Random& random, int64_t padding) {
  size_of("random_crop", image);
  if (padding < 0) fail("random_crop", "expected a padding of at least 0, got ", padding);
  const at::Tensor padded =
      padding == 0 ? image : at::constant_pad_nd(image, {padding, padding, padding, padding});
  const Size room = room_for("random_crop", padded, size);
  const int64_t top = random.below(room.height + 1);
  return crop(padded, top, random.below(room.width + 1), size);
}

at::Tensor horizontal_flip(const at::Tensor& image) {
  size_of("horizontal_flip", image);
  return flipped(image, -1);
}

at::Tensor vertical_flip(const at::Tensor& image) {
  size_of("vertical_flip", image);
  return flipped(image, -2);
}

at::Tensor random_horizontal_flip(const at::Tensor& image, Random& random, double probability) {
  return flip_by_chance("random_horizontal_flip", image, -1, random, probability);
}

at::Tensor random_vertical_flip(const at::Tensor& image, Random& random, double probability) {
  return flip_by_chance("random_vertical_flip", image, -2, random, probability);
}

at::Tensor resize(const at::Tensor& image, Size size, Interpolation mode) {
  const Size old = size_of("resize", image);
  if (size.height < 1 || size.width < 1) {
    fail("resize", "expected a size of at least 1 x 1, got ", size.height, " x ", size.width);
  }
  std::vector<int64_t> shape = image.sizes().vec();
  shape.end()[-2] = size.height;
  shape.end()[-1] = size.width;
  const at::ScalarType type = image.scalar_type();
  const bool has_kernel =
      type == at::kFloat || type == at::kDouble || (type == at::kByte && image.is_cpu());
  at::Tensor batch = image.reshape({-1, image.size(-3), old.height, old.width});
  // A float32 holds whole numbers only up to 2^24, and the ids in a mask may be larger.
  if (!has_kernel) batch = batch.to(image.element_size() > 2 ? at::kDouble : at::kFloat);
  batch = mode == Interpolation::nearest
              ? at::_upsample_nearest_exact2d(batch, {size.height, size.width})
              : at::_upsample_bilinear2d_aa(batch, {size.height, size.width}, false);
  if (!has_kernel) batch = (image.is_floating_point() ? batch : batch.round()).to(type);
  return batch.reshape(shape);
}

at::Tensor resize(const at::Tensor& image, int64_t shorter_side, Interpolation mode) {
  const Size old = size_of("resize", image);
  const int64_t shorter = std::min(old.height, old.width);
  return resize(image, {old.height * shorter_side / shorter, old.width * shorter_side / shorter},
                mode);
}

at::Tensor to_float(const at::Tensor& image) {
  size_of("to_float", image);
  if (image.is_floating_point()) return image;
  const at::ScalarType type = image.scalar_type();
  if (type != at::kByte && type != at::kUInt16) {
    fail("to_float", "expected an image of bytes, uint16 or reals, got ", type,
         ", which has no value for white; convert it with image.to(torch::kFloat), and scale it");
  }
  return image.to(at::kFloat).div_(type == at::kByte ? 255 : 65535);
}

at::Tensor normalize(const at::Tensor& image, const std::vector<double>& mean,
                     const std::vector<double>& deviation) {
  size_of("normalize", image);
  const at::Tensor real = to_float(image);
  const auto by_channel = [&](const char* name, const std::vector<double>& numbers) {
    if (numbers.size() != 1 && std::ssize(numbers) != image.size(-3)) {
      fail("normalize", "expected a ", name, " for each of the ", image.size(-3),
           " channels or one for all, got ", numbers.size());
    }
    return at::tensor(numbers, at::kDouble).view({-1, 1, 1}).to(real.dtype()).to(real.device());
  };
  if (!std::ranges::all_of(deviation, [](double value) { return value > 0; })) {
    fail("normalize", "expected deviations above 0, got ", at::ArrayRef(deviation));
  }
  return (real - by_channel("mean", mean)).div_(by_channel("deviation", deviation));
}

}  // namespace firesteel::transforms
