#include "firesteel/logging/records/entries.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "firesteel/logging/records/values.h"

namespace firesteel::detail {
namespace {

constexpr size_t kHistogramBuckets = 64;
constexpr int64_t kMostImagePixels = int64_t{1} << 24;

std::vector<double> reals_of(const at::Tensor& tensor) {
  const at::Tensor reals = tensor.to(at::kDouble).contiguous();
  return {reals.const_data_ptr<double>(), reals.const_data_ptr<double>() + reals.numel()};
}

template <class Real>
LogHistogram count_into_buckets(const at::Tensor& tensor) {
  const std::span values(tensor.const_data_ptr<Real>(), static_cast<size_t>(tensor.numel()));
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  LogHistogram result{.min = kInfinity, .max = -kInfinity};
  for (const double value : values) {
    if (!std::isfinite(value)) {
      ++result.not_finite;
      continue;
    }
    result.min = std::min(result.min, value);
    result.max = std::max(result.max, value);
    result.sum += value;
    result.sum_of_squares += value * value;
  }
  if (result.min > result.max) return {.not_finite = result.not_finite};
  // Halved, since the range of two finite doubles can overflow.
  const double half_range = result.max / 2 - result.min / 2;
  result.counts.resize(half_range > 0 ? kHistogramBuckets : 1);
  for (const double value : values) {
    if (!std::isfinite(value)) continue;
    const double fraction = half_range > 0 ? (value / 2 - result.min / 2) / half_range : 0;
    ++result.counts[std::min(size_t(fraction * kHistogramBuckets), kHistogramBuckets - 1)];
  }
  return result;
}

}  // namespace

bool fits_in_entries(const at::Tensor& tensor) {
  if (tensor.is_complex() || tensor.layout() != at::kStrided) return false;
  if (tensor.dim() == 2) return std::max(tensor.size(0), tensor.size(1)) <= kLargestLoggedMatrix;
  return tensor.numel() == 1 || (tensor.dim() == 1 && tensor.numel() <= kLongestLoggedVector);
}

void add_entries(const std::string& name, const Value& value, std::vector<LogEntry>& entries) {
  if (value.kind() == Value::Kind::string) {
    entries.push_back({name, value.as<std::string>()});
  } else if (value.kind() == Value::Kind::boolean) {
    entries.push_back({name, value.as<bool>() ? 1.0 : 0.0});
  } else if (value.is_number()) {
    entries.push_back({name, value.as<double>()});
  } else if (const at::Tensor& tensor = value.as<at::Tensor>(); tensor.dim() == 1) {
    size_t index = 0;
    for (const double item : reals_of(tensor)) {
      entries.push_back({join_names(name, std::to_string(index++)), item});
    }
  } else if (tensor.numel() > 0) {
    entries.push_back({name, LogMatrix{tensor.size(0), tensor.size(1), reals_of(tensor)}});
  }
}

LogHistogram histogram_of(const at::Tensor& tensor) {
  const at::Tensor dense = tensor.to_dense();
  return dense.is_floating_point() && dense.scalar_type() != at::kDouble
             ? count_into_buckets<float>(dense.to(at::kFloat).contiguous())
             : count_into_buckets<double>(dense.to(at::kDouble).contiguous());
}

void require_image(const at::Tensor& tensor) {
  constexpr std::string_view where = "Logger::log_image";
  if (!tensor.defined()) fail(where, "expected an image, got an undefined tensor");
  const int64_t channels = tensor.dim() > 2 ? tensor.size(-3) : 1;
  if (tensor.dim() < 2 || tensor.dim() > 4 || tensor.numel() == 0 ||
      (channels != 1 && channels != 3 && channels != 4)) {
    fail(where, "expected (H, W), (C, H, W) or (N, C, H, W) with 1, 3 or 4 channels, got ",
         tensor.sizes(), "; permute an image whose channels come last");
  }
  if (tensor.numel() / channels > kMostImagePixels) {
    fail(where, "expected at most ", kMostImagePixels, " pixels, got ", tensor.sizes());
  }
  if (!tensor.is_floating_point() && tensor.scalar_type() != at::kByte) {
    fail(where, "expected bytes, or reals from 0 to 1, got ", tensor.scalar_type());
  }
}

LogImage image_of(const at::Tensor& tensor) {
  at::Tensor images = tensor;
  if (images.is_floating_point()) {
    images = images.to(at::kFloat).nan_to_num().clamp(0, 1).mul(255).round().to(at::kByte);
  }
  while (images.dim() < 4) images = images.unsqueeze(0);
  const int64_t count = images.size(0), channels = images.size(1);
  const int64_t height = images.size(2), width = images.size(3);
  const auto across = static_cast<int64_t>(std::ceil(std::sqrt(double(count))));
  const int64_t down = (count + across - 1) / across;
  const at::Tensor grid = at::constant_pad_nd(images, {0, 0, 0, 0, 0, 0, 0, down * across - count})
                              .reshape({down, across, channels, height, width})
                              .permute({0, 3, 1, 4, 2})
                              .contiguous();
  const auto* pixels = grid.const_data_ptr<uint8_t>();
  return {down * height, across * width, channels, {pixels, pixels + grid.numel()}};
}

}  // namespace firesteel::detail
