#include "firesteel/metrics/regression/deviations.h"

#include "firesteel/metrics/regression/numbers.h"

namespace firesteel {
namespace {

using detail::maskable;
using detail::mean_of_terms;
using Term = at::Tensor (*)(const at::Tensor& p, const at::Tensor& y);

at::Tensor quotient(const at::Tensor& a, const at::Tensor& b) {
  return detail::zero_unless(a != 0, a / b);
}

at::Tensor gap(const at::Tensor& p, const at::Tensor& y) { return (y - p).abs(); }
at::Tensor gap_over_sizes(const at::Tensor& p, const at::Tensor& y) {
  return quotient(gap(p, y), y.abs() + p.abs());
}
at::Tensor gap_over_target(const at::Tensor& p, const at::Tensor& y) {
  return quotient(gap(p, y), y.abs());
}
at::Tensor gap_over_spread(const at::Tensor& p, const at::Tensor& y) {
  return quotient(gap(p, y), gap(y.mean(), y));
}

enum class Targets : uint8_t { any, nonzero };

detail::Update sum_up(Term term, Targets targets = Targets::any) {
  return [=](MetricState& state, const MetricInput& input) {
    const auto [p, y, keep] = detail::read_numbers(input);
    if (targets == Targets::nonzero) state.reject(detail::both(keep, y == 0), "a y that is not 0");
    detail::add_terms(state, term(p, y), keep);
  };
}

at::Tensor total(const MetricState& state) {
  detail::nonzero_count(state);
  return state.at("sum");
}

void track_largest_gap(MetricState& state, const MetricInput& input) {
  const auto [p, y, keep] = detail::read_numbers(input);
  const at::Tensor gaps = gap(p, y);
  detail::add_terms(state, gaps, keep);
  if (gaps.numel() > 0) state.maximum("largest", detail::zero_unless(keep, gaps).amax());
}

at::Tensor largest_gap(const MetricState& state) {
  detail::nonzero_count(state);
  return state.at("largest");
}

at::Tensor middle(const at::Tensor& values) {
  if (values.isnan().any().item<bool>()) return values.sum();
  const auto smallest = [&](int64_t k) { return std::get<0>(values.kthvalue(k)); };
  return (smallest((values.numel() + 1) / 2) + smallest(values.numel() / 2 + 1)) / 2;
}

MetricDefinition of_all_numbers(const char* name, Term formula) {
  return maskable(name, detail::store_numbers, [formula](const MetricState& state) {
    const auto [p, y] = detail::stored_samples(state);
    return formula(p, y);
  });
}

}  // namespace

CanberraMetric::CanberraMetric()
    : Metric(maskable("CanberraMetric", sum_up(gap_over_sizes), total)) {}

FractionalAbsoluteError::FractionalAbsoluteError()
    : Metric(maskable("FractionalAbsoluteError",
                      sum_up([](auto& p, auto& y) { return gap_over_sizes(p, y) * 2; }),
                      mean_of_terms)) {}

FractionalBias::FractionalBias()
    : Metric(maskable("FractionalBias",
                      sum_up([](auto& p, auto& y) { return quotient(y - p, y + p) * 2; }),
                      mean_of_terms)) {}

GeometricMeanAbsoluteError::GeometricMeanAbsoluteError()
    : Metric(maskable("GeometricMeanAbsoluteError",
                      sum_up([](auto& p, auto& y) { return gap(p, y).log(); }),
                      [](const MetricState& state) { return mean_of_terms(state).exp(); })) {}

ManhattanDistance::ManhattanDistance()
    : Metric(maskable("ManhattanDistance", sum_up(gap), total)) {}

MaximumAbsoluteError::MaximumAbsoluteError()
    : Metric(maskable("MaximumAbsoluteError", track_largest_gap, largest_gap)) {}

MeanAbsoluteRelativeError::MeanAbsoluteRelativeError()
    : Metric(maskable("MeanAbsoluteRelativeError", sum_up(gap_over_target, Targets::nonzero),
                      mean_of_terms)) {}

MeanError::MeanError()
    : Metric(maskable("MeanError", sum_up([](auto& p, auto& y) { return y - p; }), mean_of_terms)) {
}

MeanNormalizedBias::MeanNormalizedBias()
    : Metric(maskable("MeanNormalizedBias",
                      sum_up([](auto& p, auto& y) { return (y - p) / y; }, Targets::nonzero),
                      mean_of_terms)) {}

WaveHedgesDistance::WaveHedgesDistance()
    : Metric(maskable(
          "WaveHedgesDistance",
          sum_up([](auto& p, auto& y) { return quotient(gap(p, y), at::maximum(p, y)); }), total)) {
}

GeometricMeanRelativeAbsoluteError::GeometricMeanRelativeAbsoluteError()
    : Metric(of_all_numbers("GeometricMeanRelativeAbsoluteError", [](auto& p, auto& y) {
        return gap_over_spread(p, y).log().mean().exp();
      })) {}

MedianAbsoluteError::MedianAbsoluteError()
    : Metric(of_all_numbers("MedianAbsoluteError",
                            [](auto& p, auto& y) { return middle(gap(p, y)); })) {}

MedianAbsolutePercentageError::MedianAbsolutePercentageError()
    : Metric(of_all_numbers("MedianAbsolutePercentageError",
                            [](auto& p, auto& y) { return middle(gap_over_target(p, y)) * 100; })) {
}

MedianRelativeAbsoluteError::MedianRelativeAbsoluteError()
    : Metric(of_all_numbers("MedianRelativeAbsoluteError",
                            [](auto& p, auto& y) { return middle(gap_over_spread(p, y)); })) {}

}  // namespace firesteel
