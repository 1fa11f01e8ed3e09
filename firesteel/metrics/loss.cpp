#include "firesteel/metrics/loss.h"

#include "firesteel/metrics/common.h"

namespace firesteel {
namespace {

// Outputs of an autocast model meet float32 targets here, outside autocast.
at::Tensor widen_if_real(const at::Tensor& tensor) {
  return tensor.is_floating_point() ? detail::widen(tensor) : tensor;
}

MetricDefinition mean_loss(Loss::Function loss, LossOptions options) {
  if (!loss) detail::fail("Loss", "expected a loss function, got an empty one");
  auto update = [loss = std::move(loss), count_of = std::move(options.count)](
                    MetricState& state, const MetricInput& input) {
    detail::require_pair(input);
    const Value count =
        count_of ? count_of(input) : Value(input.y.dim() == 0 ? 1 : input.y.size(0));
    if (!count.is_number()) detail::expected("count to return one number, got ", count);
    const at::Tensor mean = loss(widen_if_real(input.y_pred), widen_if_real(input.y));
    if (mean.numel() != 1) {
      detail::expected("the loss function to return the batch's mean, got shape ", mean.sizes());
    }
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
  return {.name = "Loss", .update = std::move(update), .compute = detail::mean_of_terms};
}

}  // namespace

Loss::Loss(Function loss, LossOptions options)
    : Metric(mean_loss(std::move(loss), std::move(options))) {}

}  // namespace firesteel
