#include "firesteel/formats/onnx/layers/layer_parts.h"

namespace firesteel::detail::onnx {
namespace {

// What SELU gives for minus infinity, without its sign.
constexpr double kSeluFloor = 1.7580993408473766;

// Runtimes remove a Dropout whose mask is not used, even in training mode. It takes no probability
// of 1, for which the callers scale by 0.
Wire draw_kept(const Wire& shape, const Wire& probability) {
  const Wire ratio = cast(where(less(probability, 1), probability, 0), c10::kFloat);
  const Wires results =
      op_results("Dropout", {full(shape, 1, c10::kFloat), ratio, constant(true, c10::kBool)}, 2);
  return results[1].with_dtype(c10::kBool).with_rank(shape.size(0));
}

Wire drop(const Wire& x, const Wire& is_kept, const Wire& probability) {
  const Wire scale = where(less(probability, 1), 1 / (1 - probability), 0);
  return x * where(is_kept, cast(scale, x.dtype()), 0);
}

Wires dropout(const OpCall& call) {
  const Wire p = call.tensor("p", c10::kDouble);
  const Wire x = runnable(call.self());
  if ((call.has("train") && !call.flag("train")) || (p.number() && p.number()->equal(0))) {
    if (call.result_count() == 1) return {call.self()};
    return {call.self(), full(shape_of(x), true, c10::kBool)};
  }
  const Wire is_kept = call.name().starts_with("feature")
                           ? with_trailing_ones(draw_kept(shape_of(x, 0, 2), p), x.rank() - 2)
                           : draw_kept(shape_of(x), p);
  if (call.name() == "native_dropout") return {drop(x, is_kept, p), is_kept};
  if (!call.name().ends_with("alpha_dropout")) return {drop(x, is_kept, p)};
  const Wire scale =
      where(less(p, 1), 1 / math::sqrt((kSeluFloor * kSeluFloor * p + 1) * (1 - p)), 0);
  return {(where(is_kept, x, -kSeluFloor) + cast(kSeluFloor * p, x.dtype())) *
          cast(scale, x.dtype())};
}

}  // namespace

Wire dropout_layer(const Wire& x, const Wire& probability) {
  if (probability.number() && probability.number()->equal(0)) return x;
  return drop(x, draw_kept(shape_of(x), probability), probability);
}

void add_dropout_rules(RuleTable& rules) {
  rules.add("dropout feature_dropout alpha_dropout feature_alpha_dropout native_dropout", dropout);
}

}  // namespace firesteel::detail::onnx
