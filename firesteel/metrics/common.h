#pragma once

#include <ATen/ATen.h>

#include "firesteel/core/error.h"
#include "firesteel/metrics/metric.h"

namespace firesteel::detail {

/// An error that does not yet name its metric, which adds its name as the error passes.
class FIRESTEEL_API UnnamedError : public Error {
 public:
  using Error::Error;
};

/// Throws "Metric::function: expected parts".
template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void expected(const Parts&... parts) {
  throw UnnamedError(concat("expected ", parts...));
}

/// float32 for narrower reals, and float64 for integers.
at::Tensor widen(const at::Tensor& tensor);
/// As float64, from a number or a tensor.
at::Tensor real_tensor(const Value& value);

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
/// The entry `name` as float64. On the host, a count of 0 is an error.
at::Tensor nonzero_count(const MetricState& state, std::string_view name = "count");
/// "sum" over "count".
at::Tensor mean_of_terms(const MetricState& state);
/// `a / b` in float64, or 0 where `b` is 0.
at::Tensor ratio_or_zero(const at::Tensor& a, const at::Tensor& b);

}  // namespace firesteel::detail
