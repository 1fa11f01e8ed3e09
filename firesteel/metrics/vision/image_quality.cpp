#include "firesteel/metrics/vision/image_quality.h"

#include <cmath>

#include "firesteel/metrics/common.h"

namespace firesteel {
namespace {

using ImageScore = std::function<at::Tensor(const at::Tensor& y_pred, const at::Tensor& y)>;

MetricDefinition mean_over_images(const char* name, double data_range, ImageScore score) {
  if (!(data_range > 0)) detail::fail(name, "expected a data_range above 0, got ", data_range);
  auto update = [score = std::move(score)](MetricState& state, const MetricInput& input) {
    detail::require_same_shape(input);
    if (input.y_pred.is_floating_point() != input.y.is_floating_point()) {
      detail::expected("y_pred and y both real or both whole, got ", input.y_pred.scalar_type(),
                       " and ", input.y.scalar_type());
    }
    const auto type = input.y_pred.scalar_type() == at::kDouble ? at::kDouble : at::kFloat;
    detail::add_masked(state, input, score(input.y_pred.to(type), input.y.to(type)));
  };
  return detail::maskable(name, std::move(update), detail::mean_of_terms);
}

at::Tensor signal_to_noise(double data_range, const at::Tensor& y_pred, const at::Tensor& y) {
  const at::Tensor error = detail::as_rows(y_pred - y).square().mean(1).to(at::kDouble);
  return 20 * std::log10(data_range) - (error + 1e-10).log10() * 10;
}

template <class T>
T along(const std::vector<T>& values, int64_t axis, int64_t axes) {
  if (values.size() != 1 && std::ssize(values) != axes) {
    detail::expected("images of ", values.size(), " spatial dimensions, as in the options, got ",
                     axes);
  }
  return values[values.size() == 1 ? 0 : axis];
}

// The window is a product of one-dimensional ones, so it is applied along one axis at a time.
at::Tensor local_means(at::Tensor images, const SSIMOptions& options) {
  const int64_t axes = images.dim() - 2;
  const int64_t channels = images.size(1);
  for (int64_t axis = 0; axis < axes; ++axis) {
    const int64_t radius = along(options.kernel_size, axis, axes) / 2;
    const int64_t dimension = axis + 2;
    if (images.size(dimension) <= radius) {
      detail::expected("images of more than ", radius, " pixels a side, got ",
                       images.sizes().slice(2));
    }
    const at::Tensor offset = at::arange(-radius, radius + 1, images.options());
    const at::Tensor weight =
        options.gaussian ? ((offset / along(options.sigma, axis, axes)).square() / -2).exp()
                         : at::ones_like(offset);
    std::vector<int64_t> shape(images.dim(), 1);
    shape[dimension] = offset.numel();
    const at::Tensor window = (weight / weight.sum()).view(shape);
    shape[0] = channels;
    const at::Tensor padded =
        at::cat({images.narrow(dimension, 1, radius).flip(dimension), images,
                 images.narrow(dimension, -radius - 1, radius).flip(dimension)},
                dimension);
    const std::vector<int64_t> ones(axes, 1);
    const std::vector<int64_t> zeros(axes, 0);
    images = at::convolution(padded, window.expand(shape).contiguous(), {}, ones, zeros, ones,
                             /*transposed=*/false, zeros, channels);
  }
  return images;
}

at::Tensor similarity(double data_range, const SSIMOptions& options, const at::Tensor& y_pred,
                      const at::Tensor& y) {
  if (y.dim() != 4 && y.dim() != 5)
    detail::expected("images of shape [N, C, H, W] or [N, C, D, H, W], got ", y.sizes());
  // Variances are taken about each channel's mean, or a bright, flat image would cancel.
  const std::vector<int64_t> axes =
      y.dim() == 4 ? std::vector<int64_t>{2, 3} : std::vector<int64_t>{2, 3, 4};
  const at::Tensor level = y.mean(axes, /*keepdim=*/true);
  const at::Tensor a = y_pred - level;
  const at::Tensor b = y - level;
  const auto means = local_means(at::cat({a, b, a * a + b * b, a * b}, 1), options).chunk(4, 1);
  const at::Tensor variances = means[2] - means[0].square() - means[1].square();
  const at::Tensor covariance = means[3] - means[0] * means[1];
  const at::Tensor mean_a = means[0] + level;
  const at::Tensor mean_b = means[1] + level;
  const double c1 = std::pow(options.k1 * data_range, 2);
  const double c2 = std::pow(options.k2 * data_range, 2);
  const at::Tensor luminance =
      (mean_a * mean_b * 2 + c1) / (mean_a.square() + mean_b.square() + c1);
  return (luminance * (covariance * 2 + c2) / (variances + c2)).flatten(1).mean(1);
}

}  // namespace

PSNR::PSNR(double data_range)
    : Metric(mean_over_images("PSNR", data_range, std::bind_front(signal_to_noise, data_range))) {}

SSIM::SSIM(double data_range, const SSIMOptions& options)
    : Metric(
          mean_over_images("SSIM", data_range, std::bind_front(similarity, data_range, options))) {
  const auto is_odd = [](int64_t size) { return size % 2 == 1; };
  if (options.kernel_size.empty() || !std::ranges::all_of(options.kernel_size, is_odd)) {
    detail::fail(name(), "expected odd kernel sizes above 0, got ",
                 at::IntArrayRef(options.kernel_size));
  }
  if (options.sigma.empty() ||
      !std::ranges::all_of(options.sigma, [](double x) { return x > 0; })) {
    detail::fail(name(), "expected sigmas above 0, got ", at::ArrayRef(options.sigma));
  }
}

}  // namespace firesteel
