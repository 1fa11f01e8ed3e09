#include <ATen/core/Reduction.h>

#include "firesteel/formats/onnx/layers/layer_parts.h"

namespace firesteel::detail::onnx {
namespace {

// PyTorch's binary cross entropy takes no logarithm below this.
constexpr double kLeastLogarithm = -100;

Wire sum_of_all(const Wire& x) { return sum_over(x, dims_from(x, 0)); }

// A mean divides by `count`, by default the number of losses.
Wire reduce_losses(const OpCall& call, const Wire& losses, const Wire& count = {}) {
  const int64_t reduction = call.integer("reduction");
  if (reduction == at::Reduction::None) return losses;
  if (reduction == at::Reduction::Sum) return sum_of_all(losses);
  return sum_of_all(losses) / cast(count ? count : numel_of(losses), losses.dtype());
}

// The item of each row of `x` that `classes` names.
Wire pick_classes(const Wire& x, int64_t dim, const Wire& classes) {
  const Wire picked = op("GatherElements", {x, unsqueeze(classes, {dim})}, {{"axis", dim}});
  return squeeze(picked.with_rank(x.rank()), {dim});
}

// The cross entropy, and the negative log likelihood that is its second half. Runtimes write ONNX's
// two losses out in this way too, and those have no smoothing and take no probabilities.
Wires class_loss(const OpCall& call) {
  Wire x = widen(call.self());
  const int64_t dim = x.rank() == 1 ? 0 : 1;
  if (call.name() == "cross_entropy_loss") x = op("LogSoftmax", {x}, {{"axis", dim}});
  const Wire weight = call.tensor("weight", x.dtype());
  const Wire weighted = weight ? x * with_trailing_ones(weight, x.rank() - dim - 1) : x;
  const double smoothing = call.has("label_smoothing") ? call.real("label_smoothing") : 0;
  const auto negate_and_smooth = [&](const Wire& likelihoods) {
    if (smoothing == 0) return -likelihoods;
    return likelihoods * (smoothing - 1) - math::mean(weighted, {{dim}}) * smoothing;
  };
  Wire target = call.tensor("target");
  if (target.is_floating())
    return {reduce_losses(call,
                          negate_and_smooth(sum_over(weighted * cast(target, x.dtype()), {dim})))};
  target = cast(dim == 0 ? reshape(target, integers({})) : target, c10::kLong);
  const Wire is_ignored = equal(target, call.tensor("ignore_index"));
  const Wire classes = where(is_ignored, 0, target);
  const Wire shares =
      where(is_ignored, 0, weight ? take(weight, 0, classes) : constant(1, x.dtype()));
  const Wire losses =
      where(is_ignored, 0, negate_and_smooth(pick_classes(x, dim, classes) * shares));
  Wires results{reduce_losses(call, losses, sum_of_all(shares)), sum_of_all(shares)};
  results.resize(call.result_count());
  return results;
}

using ItemLoss = Wire (*)(const OpCall& call, const Wire& x, const Wire& target);

void add_item_loss(RuleTable& rules, std::string_view name, ItemLoss loss) {
  rules.add_closure(name, [loss](const OpCall& call) {
    const Wire x = math::operand(call);
    const Wire losses = loss(call, x, call.tensor("target", x.dtype()));
    return reduce_losses(call,
                         call.has("weight") ? losses * call.tensor("weight", x.dtype()) : losses);
  });
}

Wire smooth_distance(const Wire& x, const Wire& target, const Wire& width) {
  const Wire distance = math::abs(x - target);
  return where(less(distance, width), distance * distance * 0.5 / width, distance - width * 0.5);
}

Wire binary_entropy(const OpCall& /*call*/, const Wire& x, const Wire& target) {
  const auto log = [](const Wire& p) { return maximum(math::log(p), kLeastLogarithm); };
  return (target - 1) * log(1 - x) - target * log(x);
}

Wire binary_entropy_of_logits(const OpCall& call, const Wire& x, const Wire& target) {
  Wire logarithm = log_sigmoid_of(x);
  if (call.has("pos_weight"))
    logarithm = logarithm * ((call.tensor("pos_weight", x.dtype()) - 1) * target + 1);
  return (1 - target) * x - logarithm;
}

Wire divergence(const OpCall& call, const Wire& x, const Wire& target) {
  if (call.flag("log_target")) return math::exp(target) * (target - x);
  return where(equal(target, 0), 0, target * math::log(target)) - target * x;
}

Wire multi_margin(const OpCall& call) {
  const Wire x = widen(call.self());
  const Wire target = reshape(call.tensor("target"), shape_of(x, 0, x.rank() - 1));
  const Wire lead = unsqueeze(pick_classes(x, -1, target), {-1}) - x;
  Wire excess = maximum(call.tensor("margin", x.dtype()) - lead, 0);
  if (call.real("p") == 2) excess = excess * excess;
  const Wire is_target = equal(unsqueeze(target, {-1}), iota(size_of(x, -1)));
  Wire losses = math::mean(where(is_target, 0, excess), {{-1}});
  if (call.has("weight")) losses = losses * take(call.tensor("weight", x.dtype()), 0, target);
  return reduce_losses(call, reshape(losses, shape_of(call.tensor("target"))));
}

// A sample's labels end at the first negative one.
Wire multilabel_margin(const OpCall& call) {
  const Wire x = widen(call.self());
  const Wire target = call.tensor("target");
  const Wire ends =
      op("CumSum", {cast(less(target, 0), c10::kLong), integer(-1)}).with_rank(x.rank());
  const Wire labels = unsqueeze(where(equal(ends, 0), target, -1), {-1});
  const Wire counts = sum_over(cast(equal(labels, iota(size_of(x, -1))), x.dtype()), {-2});
  const Wire excess = maximum(1 - unsqueeze(x, {-1}) + unsqueeze(x, {-2}), 0);
  const Wire by_class = sum_over(excess * unsqueeze(counts, {-1}), {-2});
  return reduce_losses(call, math::mean(where(equal(counts, 0), by_class, 0), {{-1}}));
}

}  // namespace

void add_loss_rules(RuleTable& rules) {
  rules.add("cross_entropy_loss nll_loss nll_loss2d nll_loss_nd", class_loss);
  rules.add("nll_loss_forward nll_loss2d_forward", class_loss);
  add_item_loss(rules, "mse_loss", [](const OpCall&, const Wire& x, const Wire& target) {
    return (x - target) * (x - target);
  });
  add_item_loss(rules, "l1_loss", [](const OpCall&, const Wire& x, const Wire& target) {
    return math::abs(x - target);
  });
  add_item_loss(rules, "smooth_l1_loss", [](const OpCall& call, const Wire& x, const Wire& target) {
    return smooth_distance(x, target, call.tensor("beta", x.dtype()));
  });
  add_item_loss(rules, "huber_loss", [](const OpCall& call, const Wire& x, const Wire& target) {
    const Wire delta = call.tensor("delta", x.dtype());
    return smooth_distance(x, target, delta) * delta;
  });
  add_item_loss(rules, "soft_margin_loss", [](const OpCall&, const Wire& x, const Wire& target) {
    return -log_sigmoid_of(x * target);
  });
  add_item_loss(rules, "binary_cross_entropy", binary_entropy);
  add_item_loss(rules, "binary_cross_entropy_with_logits", binary_entropy_of_logits);
  add_item_loss(rules, "kl_div", divergence);
  rules.add("multi_margin_loss", multi_margin);
  rules.add("multilabel_margin_loss multilabel_margin_loss_forward", multilabel_margin);
}

}  // namespace firesteel::detail::onnx
