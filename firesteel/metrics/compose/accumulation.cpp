#include "firesteel/metrics/compose/accumulation.h"

#include <chrono>

#include "firesteel/metrics/common.h"
#include "firesteel/metrics/node.h"

namespace firesteel {
namespace {

int64_t samples_in(const at::Tensor& value) { return value.dim() > 1 ? value.size(0) : 1; }

void add_samples(MetricState& state, const at::Tensor& value) {
  state.add("sum", value.dim() > 1 ? value.sum(0) : value);
  state.add("count", samples_in(value));
}

at::Tensor wide_value(const MetricInput& input) {
  return detail::require_value(input).to(at::kDouble);
}

MetricDefinition accumulation(VariableAccumulation::Operation operation) {
  constexpr const char* kName = "VariableAccumulation";
  if (!operation) detail::fail(kName, "expected an operation, got an empty one");
  auto update = [operation = std::move(operation)](MetricState& state, const MetricInput& input) {
    const at::Tensor value = wide_value(input);
    const at::Tensor before =
        state.contains("accumulator") ? state.at("accumulator") : detail::host_scalar(0);
    state.set_sum("accumulator", operation(before.to(value.device()), value));
    state.add("count", samples_in(value));
  };
  const auto compute = [](const MetricState& state) {
    return Value::List{state.at("accumulator"), state.at("count")};
  };
  return {.name = kName, .update = std::move(update), .compute = compute};
}

void store_batch(MetricState& state, const MetricInput& input) {
  detail::require_pair(input);
  if (input.y_pred.dim() == 0 || input.y.dim() == 0 || input.y_pred.size(0) != input.y.size(0)) {
    detail::expected("y_pred and y with one row for each sample, got ", input.y_pred.sizes(),
                     " and ", input.y.sizes());
  }
  detail::store_samples(state, {input.y_pred, input.y}, detail::mask_of(input, {input.y.size(0)}));
}

MetricDefinition over_all_samples(EpochMetric::Function function) {
  if (!function) detail::fail("EpochMetric", "expected a function, got an empty one");
  return detail::maskable("EpochMetric", store_batch,
                          [function = std::move(function)](const MetricState& state) {
                            const auto [y_pred, y] = detail::stored_samples(state);
                            return function(y_pred, y);
                          });
}

class FrequencyNode final : public detail::MetricNode {
 public:
  FrequencyNode() : MetricNode("Frequency") {}

  MetricUsage default_usage() const override {
    return MetricUsage::single_epoch_running_batch_wise();
  }
  bool takes_mask() const override { return false; }

 private:
  using Clock = std::chrono::steady_clock;

  void on_reset() override { on_load(); }

  void on_load() override {
    earlier_ = state_.contains("seconds") ? state_.at("seconds").item<double>() : 0;
    since_ = Clock::now();
  }

  void on_update(const MetricInput& input, detail::Ticket /*ticket*/) override {
    if (input.y.defined()) {
      state_.add("count", input.y.dim() > 0 ? input.y.size(0) : 1);
    } else {
      state_.add("count", wide_value(input).sum());
    }
    const std::chrono::duration<double> passed = Clock::now() - since_;
    state_.maximum("seconds", detail::host_scalar(earlier_ + passed.count()));
  }

  Value on_compute(detail::Place place) const override {
    const at::Tensor count = state_.at("count");
    return (place == detail::Place::host ? count.cpu() : count) / state_.at("seconds");
  }

  Pointer copy() const override { return std::make_shared<FrequencyNode>(*this); }

  double earlier_ = 0;
  Clock::time_point since_ = Clock::now();
};

}  // namespace

Average::Average()
    : Metric({.name = "Average",
              .update = [](MetricState& state,
                           const MetricInput& input) { add_samples(state, wide_value(input)); },
              .compute = detail::mean_of_terms}) {}

GeometricAverage::GeometricAverage()
    : Metric({.name = "GeometricAverage",
              .update =
                  [](MetricState& state, const MetricInput& input) {
                    const at::Tensor value = wide_value(input);
                    add_samples(state, value.log());
                    state.reject(value < 0, "values of at least 0");
                  },
              .compute =
                  [](const MetricState& state) { return detail::mean_of_terms(state).exp(); }}) {}

VariableAccumulation::VariableAccumulation(Operation operation)
    : Metric(accumulation(std::move(operation))) {}

EpochMetric::EpochMetric(Function function) : Metric(over_all_samples(std::move(function))) {}

Frequency::Frequency() : Metric(std::make_shared<FrequencyNode>()) {}

}  // namespace firesteel
