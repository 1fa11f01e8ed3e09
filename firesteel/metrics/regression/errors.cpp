#include "firesteel/metrics/regression/errors.h"

#include "firesteel/metrics/common.h"

namespace firesteel {
namespace {

using detail::as_rows;
using detail::widen;

// In the shape of y. A column of predictions may meet a vector of targets, or the reverse.
at::Tensor difference(const MetricInput& input) {
  detail::require_pair(input);
  const bool columns =
      input.y.dim() > 0 && input.y_pred.dim() > 0 && input.y.size(0) == input.y.numel() &&
      input.y_pred.size(0) == input.y.numel() && input.y_pred.numel() == input.y.numel();
  if (!columns) detail::require_same_shape(input);
  return widen(input.y_pred).reshape_as(input.y) - widen(input.y);
}

detail::Update sum_errors(bool squared, const ErrorOptions& options) {
  return [=](MetricState& state, const MetricInput& input) {
    const at::Tensor errors = squared ? difference(input).square() : difference(input).abs();
    const at::Tensor keep = detail::mask_of(input, errors.sizes());
    // An epoch that was begun in format 1 goes on with that format's default.
    const bool per_element =
        options.per_element.value_or(state.contains("per_element") || !state.contains("count"));
    if (per_element) state.fix("per_element", 1);
    if (per_element || errors.dim() < 2) return detail::add_terms(state, errors, keep);
    detail::add_terms(state, as_rows(detail::zero_unless(keep, errors)).sum(1),
                      keep.defined() ? as_rows(keep).any(1) : keep);
  };
}

MetricDefinition pairwise_distance_of(double p, double eps) {
  constexpr const char* kName = "MeanPairwiseDistance";
  if (!(p > 0)) detail::fail(kName, "expected a p above 0, got ", p);
  const auto update = [=](MetricState& state, const MetricInput& input) {
    detail::add_masked(state, input,
                       at::linalg_vector_norm(as_rows(difference(input)) + eps, p, 1));
  };
  return detail::maskable(kName, update, detail::mean_of_terms);
}

detail::Update sum_cosines(double eps) {
  return [eps](MetricState& state, const MetricInput& input) {
    detail::require_same_shape(input);
    const auto unit = [&](const at::Tensor& tensor) {
      const at::Tensor rows = as_rows(widen(tensor));
      return rows / rows.square().sum(1, /*keepdim=*/true).sqrt().clamp_min(eps);
    };
    detail::add_masked(state, input, (unit(input.y_pred) * unit(input.y)).sum(1));
  };
}

}  // namespace

MeanAbsoluteError::MeanAbsoluteError(const ErrorOptions& options)
    : Metric(detail::maskable("MeanAbsoluteError", sum_errors(/*squared=*/false, options),
                              detail::mean_of_terms)) {}

MeanSquaredError::MeanSquaredError(const ErrorOptions& options)
    : Metric(detail::maskable("MeanSquaredError", sum_errors(/*squared=*/true, options),
                              detail::mean_of_terms)) {}

RootMeanSquaredError::RootMeanSquaredError(const ErrorOptions& options)
    : Metric(detail::maskable(
          "RootMeanSquaredError", sum_errors(/*squared=*/true, options),
          [](const MetricState& state) { return detail::mean_of_terms(state).sqrt(); })) {}

MeanPairwiseDistance::MeanPairwiseDistance(double p, double eps)
    : Metric(pairwise_distance_of(p, eps)) {}

CosineSimilarity::CosineSimilarity(double eps)
    : Metric(detail::maskable("CosineSimilarity", sum_cosines(eps), detail::mean_of_terms)) {}

}  // namespace firesteel
