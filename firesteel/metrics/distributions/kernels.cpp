#include "firesteel/metrics/distributions/kernels.h"

#include "firesteel/metrics/common.h"

namespace firesteel {
namespace {

// Both are first moved near the origin, or the products would cancel.
at::Tensor squared_distances(const at::Tensor& from, const at::Tensor& to) {
  const at::Tensor center = from.mean(0);
  const at::Tensor a = from - center;
  const at::Tensor b = to - center;
  return (a.square().sum(1, /*keepdim=*/true) + b.square().sum(1) - a.mm(b.t()) * 2).clamp_min(0);
}

at::Tensor off_diagonal(const at::Tensor& matrix) {
  const at::Tensor index = at::arange(matrix.size(0), matrix.options().dtype(at::kLong));
  return detail::zero_unless(index.unsqueeze(1) != index, matrix);
}

using Estimate = std::function<at::Tensor(const at::Tensor& x, const at::Tensor& y)>;

detail::Update estimate_by_batch(int64_t least, Estimate estimate) {
  return [least, estimate = std::move(estimate)](MetricState& state, const MetricInput& input) {
    detail::require_pair(input);
    const at::Tensor x = detail::as_rows(detail::widen(input.y_pred));
    const at::Tensor y = detail::as_rows(detail::widen(input.y));
    if (x.size(0) != y.size(0))
      detail::expected("as many samples in y_pred as in y, got ", x.size(0), " and ", y.size(0));
    if (x.size(0) >= least) detail::add_terms(state, estimate(x, y.to(x.scalar_type())));
  };
}

at::Tensor mean_over_batches(const MetricState& state, int64_t least) {
  if (!state.contains("sum")) {
    throw detail::UnnamedEmptyError(
        detail::concat("expected a batch of at least ", least, " samples, got none"));
  }
  return detail::mean_of_terms(state);
}

at::Tensor squared_discrepancy(double variance, const at::Tensor& x, const at::Tensor& y) {
  if (x.sizes() != y.sizes())
    detail::expected("as many features in y_pred as in y, got ", x.size(1), " and ", y.size(1));
  const auto kernel = [&](const at::Tensor& a, const at::Tensor& b) {
    return (squared_distances(a, b) / (-2 * variance)).exp();
  };
  const auto n = static_cast<double>(x.size(0));
  return off_diagonal(kernel(x, x) + kernel(y, y)).sum(at::kDouble) / (n * (n - 1)) -
         kernel(x, y).sum(at::kDouble) * (2 / (n * n));
}

at::Tensor kernel_among(const at::Tensor& rows, std::optional<double> sigma) {
  const at::Tensor distances = off_diagonal(squared_distances(rows, rows));
  if (sigma) return off_diagonal((distances / (-2 * *sigma * *sigma)).exp());
  const at::Tensor sorted = std::get<0>(distances.flatten().sort());
  const at::Tensor twice_median = sorted[(sorted.numel() - 1) / 2] + sorted[sorted.numel() / 2];
  return off_diagonal(detail::zero_unless(distances != 0, -distances / twice_median).exp());
}

at::Tensor dependence(const HSICOptions& options, const at::Tensor& x, const at::Tensor& y) {
  const at::Tensor k = kernel_among(x, options.sigma_x).to(at::kDouble);
  const at::Tensor l = kernel_among(y, options.sigma_y).to(at::kDouble);
  const auto n = static_cast<double>(x.size(0));
  const at::Tensor sum = (k * l).sum() + k.sum() * l.sum() / ((n - 1) * (n - 2)) -
                         (k.sum(0) * l.sum(1)).sum() * (2 / (n - 2));
  return (sum / (n * (n - 3))).clamp_min(0);
}

}  // namespace

MaximumMeanDiscrepancy::MaximumMeanDiscrepancy(double var)
    : Metric({.name = "MaximumMeanDiscrepancy",
              .update = estimate_by_batch(2, std::bind_front(squared_discrepancy, var)),
              .compute = [](const MetricState& state) {
                return mean_over_batches(state, 2).clamp_min(0).sqrt();
              }}) {
  if (!(var > 0)) detail::fail(name(), "expected a var above 0, got ", var);
}

HSIC::HSIC(const HSICOptions& options)
    : Metric({.name = "HSIC",
              .update = estimate_by_batch(4, std::bind_front(dependence, options)),
              .compute = [](const MetricState& state) { return mean_over_batches(state, 4); }}) {
  for (const auto sigma : {options.sigma_x, options.sigma_y}) {
    if (sigma && !(*sigma > 0)) detail::fail(name(), "expected a sigma above 0, got ", *sigma);
  }
}

}  // namespace firesteel
