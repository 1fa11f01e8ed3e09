#include "firesteel/metrics/loss.h"

#include "firesteel/core/text.h"
#include "firesteel/metrics/common.h"
#include "firesteel/metrics/step_notes.h"
#include "firesteel/optim/loss_reader.h"

namespace firesteel {
namespace {

// Outputs of an autocast model meet float32 targets here, outside autocast.
at::Tensor widen_if_real(const at::Tensor& tensor) {
  return tensor.is_floating_point() ? detail::widen(tensor) : tensor;
}

Value as_value(const Count& count) {
  return count.tensor.defined() ? Value(count.tensor) : Value(count.number);
}

Value own_count(const LossOptions& options, const MetricInput& input) {
  Value count = options.count(input);
  if (!count.is_number()) detail::expected("count to return one number, got ", count);
  return count;
}

void add_batch(MetricState& state, const at::Tensor& mean, const Value& count) {
  const at::Tensor wide = mean.reshape({}).to(at::kDouble);
  // The mean of no samples is NaN, and must weigh nothing.
  if (count.kind() == Value::Kind::tensor) {
    const at::Tensor weight = detail::real_tensor(count).reshape({}).to(wide.device());
    state.add("sum", (wide * weight).masked_fill(weight == 0, 0));
    state.add("count", weight);
  } else {
    const auto weight = count.as<double>();
    state.add("sum", weight == 0 ? at::zeros_like(wide) : wide * weight);
    state.add("count", weight);
  }
}

Value loss_of_all(const MetricState& state) {
  return state.contains("is_sum") && state.fixed("is_sum") == 1 ? state.at("sum")
                                                                : detail::mean_of_terms(state);
}

MetricDefinition mean_model_loss(const ModelLoss& loss, LossOptions options) {
  auto update = [name = loss.name, options = std::move(options)](MetricState& state,
                                                                 const MetricInput& input) {
    if (input.notes == nullptr)
      detail::expected("to be attached to a supervised trainer or evaluator, with no transform");
    std::string others;
    for (const auto& [key, value, count] : input.notes->losses) {
      others += detail::concat(others.empty() ? "'" : ", '", detail::printable(key), "'");
      if (key != name) continue;
      state.fix("is_sum", !options.count && count.is_sum ? 1 : 0);
      return add_batch(state, value, options.count ? own_count(options, input) : as_value(count));
    }
    detail::expected("a step whose model returns the loss '", detail::printable(name), "', got ",
                     others.empty() ? "no loss; are the labels in the batch?" : others);
  };
  return {.name = "ModelLoss", .update = std::move(update), .compute = loss_of_all};
}

MetricDefinition mean_loss(Loss::Function loss, LossOptions options) {
  if (!loss) detail::fail("Loss", "expected a loss function, got an empty one");
  auto update = [loss = std::move(loss), options = std::move(options),
                 reader = detail::LossReader()](MetricState& state,
                                                const MetricInput& input) mutable {
    detail::require_pair(input);
    const Value count =
        options.count ? own_count(options, input) : Value(input.y.dim() == 0 ? 1 : input.y.size(0));
    const at::Tensor y_pred = widen_if_real(input.y_pred);
    at::Tensor y = widen_if_real(input.y);
    // An epoch that was begun in format 1 goes on counting samples.
    const bool counts_samples = state.contains("count") && !state.contains("is_sum");
    const auto [mean, own, is_second_call] = reader.read([&] { return loss(y_pred, y); }, &y_pred,
                                                         &y, !options.count && !counts_samples);
    if (mean.numel() != 1) {
      detail::expected("the loss function to return the batch's mean, got shape ", mean.sizes());
    }
    if (!counts_samples) state.fix("is_sum", own && own->is_sum ? 1 : 0);
    add_batch(state, mean, own ? as_value(*own) : count);
  };
  return {.name = "Loss", .update = std::move(update), .compute = loss_of_all};
}

}  // namespace

Loss::Loss(Function loss, LossOptions options)
    : Metric(mean_loss(std::move(loss), std::move(options))) {}

Loss::Loss(const ModelLoss& loss, LossOptions options)
    : Metric(mean_model_loss(loss, std::move(options))) {}

}  // namespace firesteel
