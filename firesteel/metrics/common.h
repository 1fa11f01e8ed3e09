#pragma once

#include <ATen/ATen.h>

#include "firesteel/core/error.h"
#include "firesteel/metrics/metric.h"

namespace firesteel::detail {

/// An error from inside a metric's formula. MetricNode catches it, and throws it again with the
/// metric's name in front.
class FIRESTEEL_API UnnamedError : public Error {
 public:
  using Error::Error;
};

/// Throws "Metric::function: expected parts".
template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void expected(const Parts&... parts) {
  throw UnnamedError(concat("expected ", parts...));
}

/// Reaches the user as a NotComputableError.
class FIRESTEEL_API UnnamedEmptyError : public UnnamedError {
 public:
  using UnnamedError::UnnamedError;
};

[[noreturn]] void too_few_samples(int64_t wanted = 1, int64_t got = 0);

using Update = decltype(MetricDefinition::update);
using Compute = decltype(MetricDefinition::compute);

/// The definition of a metric whose `update` heeds the mask.
MetricDefinition maskable(std::string name, Update update, Compute compute);

/// float32 for narrower reals, and float64 for integers.
at::Tensor widen(const at::Tensor& tensor);

const at::Tensor& require_prediction(const MetricInput& input);
const at::Tensor& require_value(const MetricInput& input);
void require_pair(const MetricInput& input);
void require_same_shape(const MetricInput& input);

/// The mask as bools of `shape`, or undefined if there is none.
at::Tensor mask_of(const MetricInput& input, at::IntArrayRef shape);
/// `a & b`, where an undefined tensor stands for all true.
at::Tensor both(const at::Tensor& a, const at::Tensor& b);

/// Adds the kept elements of `terms` to "sum" and their number to "count".
void add_terms(MetricState& state, const at::Tensor& terms, const at::Tensor& keep = {});
/// As `add_terms`, with the input's mask for `keep`.
void add_masked(MetricState& state, const MetricInput& input, const at::Tensor& terms);
/// The entry `name` as float64. On the host, a count of 0 is an error.
at::Tensor nonzero_count(const MetricState& state, std::string_view name = "count");
/// "sum" over "count".
at::Tensor mean_of_terms(const MetricState& state);
/// `a / b` in float64, or 0 where `b` is 0.
at::Tensor ratio_or_zero(const at::Tensor& a, const at::Tensor& b);
/// `terms` with zeros where `keep` is false.
at::Tensor zero_unless(const at::Tensor& keep, const at::Tensor& terms);
/// `[N, ...]` as `[N, features]`.
at::Tensor as_rows(const at::Tensor& tensor);
/// The sum of `probabilities * factor` along `dimension`, with 0 * inf as 0.
at::Tensor expectation(const at::Tensor& probabilities, const at::Tensor& factor,
                       int64_t dimension);
/// Gathers distributions over the classes, `[N, C, ...]`, for `mutual_information`.
void add_distributions(MetricState& state, const MetricInput& input,
                       const at::Tensor& probabilities);
/// The entropy of the mean distribution, less the mean entropy.
at::Tensor mutual_information(const MetricState& state);
/// The moments `name`. On the host, fewer than 2 samples are an error.
Moments moments_of_several(const MetricState& state, std::string_view name);

struct Samples {
  at::Tensor y_pred;
  at::Tensor y;
};

/// Keeps the rows of a batch, for a metric that needs all of the data at once.
void store_samples(MetricState& state, const Samples& batch, const at::Tensor& keep);
/// The rows that were kept, on the host. There is at least one.
Samples stored_samples(const MetricState& state);

/// The elements of a host tensor, which must be contiguous and outlive the result.
template <class T>
c10::ArrayRef<T> elements(const at::Tensor& tensor) {
  return {tensor.const_data_ptr<T>(), static_cast<size_t>(tensor.numel())};
}

}  // namespace firesteel::detail
