#include "firesteel/metrics/loss.h"

#include "firesteel/metrics/common.h"
#include "firesteel/optim/loss_reader.h"

namespace firesteel {
namespace {

// Outputs of an autocast model meet float32 targets here, outside autocast.
at::Tensor widen_if_real(const at::Tensor& tensor) {
  return tensor.is_floating_point() ? detail::widen(tensor) : tensor;
}

MetricDefinition mean_loss(Loss::Function loss, LossOptions options) {
  if (!loss) detail::fail("Loss", "expected a loss function, got an empty one");
  auto update = [loss = std::move(loss), count_of = std::move(options.count),
                 reader = detail::LossReader()](MetricState& state,
                                                const MetricInput& input) mutable {
    detail::require_pair(input);
    Value count = count_of ? count_of(input) : Value(input.y.dim() == 0 ? 1 : input.y.size(0));
    if (!count.is_number()) detail::expected("count to return one number, got ", count);
    const at::Tensor y_pred = widen_if_real(input.y_pred);
    at::Tensor y = widen_if_real(input.y);
    // An epoch that was begun in format 1 goes on counting samples.
    const bool counts_samples = state.contains("count") && !state.contains("is_sum");
    const auto [mean, own, is_second_call] =
        reader.read([&] { return loss(y_pred, y); }, &y_pred, &y, !count_of && !counts_samples);
    if (own) count = own->tensor.defined() ? Value(own->tensor) : Value(own->number);
    if (mean.numel() != 1) {
      detail::expected("the loss function to return the batch's mean, got shape ", mean.sizes());
    }
    if (!counts_samples) state.fix("is_sum", own && own->is_sum ? 1 : 0);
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
  };
  const auto compute = [](const MetricState& state) {
    return state.contains("is_sum") && state.fixed("is_sum") == 1 ? state.at("sum")
                                                                  : detail::mean_of_terms(state);
  };
  return {.name = "Loss", .update = std::move(update), .compute = compute};
}

}  // namespace

Loss::Loss(Function loss, LossOptions options)
    : Metric(mean_loss(std::move(loss), std::move(options))) {}

}  // namespace firesteel
