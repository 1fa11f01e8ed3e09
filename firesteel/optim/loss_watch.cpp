#include "firesteel/optim/loss_watch.h"

#include <ATen/ATen.h>

#include <algorithm>

namespace firesteel::detail {
namespace {

constexpr std::string_view kClassLosses[]{"cross_entropy_loss", "nll_loss_nd",
                                          "nll_loss",           "nll_loss2d",
                                          "nll_loss_forward",   "nll_loss2d_forward"};
constexpr std::string_view kElementLosses[]{"mse_loss",
                                            "l1_loss",
                                            "smooth_l1_loss",
                                            "huber_loss",
                                            "binary_cross_entropy",
                                            "binary_cross_entropy_with_logits",
                                            "soft_margin_loss",
                                            "poisson_nll_loss",
                                            "hinge_embedding_loss",
                                            "kl_div"};

}  // namespace

bool LossWatch::LossCall::has_labels() const {
  return std::ranges::count(kClassLosses, name) > 0 && !target.is_floating_point();
}

std::optional<Count> LossWatch::LossCall::count(const at::Tensor& loss) const {
  // A sum that is divided afterwards is a mean of who knows what.
  if (reduction == at::Reduction::Sum) {
    return result.is_same(loss) && !is_result_changed ? std::optional(Count::of_sum())
                                                      : std::nullopt;
  }
  if (std::ranges::count(kElementLosses, name) > 0) return std::max(input.numel(), target.numel());
  if (std::ranges::count(kClassLosses, name) == 0) return std::nullopt;
  if (!has_labels())
    return target.numel() / std::max<int64_t>(input.size(input.dim() > 1 ? 1 : 0), 1);
  const at::Tensor counted = target.ne(ignored);
  if (!weight.defined()) return counted.sum();
  const at::Tensor labels = target.to(at::kLong).masked_fill(~counted, 0).flatten();
  return (weight.detach().to(at::kFloat).index_select(0, labels) * counted.flatten()).sum();
}

const LossWatch::LossCall* LossWatch::call_behind(const at::Tensor& loss) const {
  if (calls_.size() == 1) return calls_.data();
  const auto found = std::ranges::find_if(calls_, [&](const LossCall& call) {
    return call.result.is_same(loss) && !call.is_result_changed;
  });
  return found == calls_.end() ? nullptr : &*found;
}

void LossWatch::before(const OperatorCall& call) {
  if (call.arguments.empty() || !call.arguments[0].isTensor()) return;
  const at::Tensor& first = call.arguments[0].toTensor();
  for (LossCall& earlier : calls_)
    earlier.is_result_changed |= call.signature.is_written[0] && first.is_same(earlier.result);
  if (!call.is_outermost || !call["reduction"].isInt() ||
      call["reduction"].toInt() == at::Reduction::None) {
    return;
  }
  const auto tensor = [&](const char* name) {
    return call[name].isTensor() ? call[name].toTensor() : at::Tensor();
  };
  awaits_result_ = true;
  calls_.push_back({.name = call.signature.name,
                    .reduction = call["reduction"].toInt(),
                    .ignored = call["ignore_index"].isInt() ? call["ignore_index"].toInt() : -100,
                    .input = first,
                    .target = tensor("target"),
                    .weight = tensor("weight")});
}

void LossWatch::after(c10::ArrayRef<c10::IValue> results) {
  if (std::exchange(awaits_result_, false) && !results.empty() && results[0].isTensor())
    calls_.back().result = results[0].toTensor();
}

}  // namespace firesteel::detail
