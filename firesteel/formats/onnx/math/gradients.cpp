// What autograd calls when a model takes a gradient within its forward pass.

#include <numbers>

#include "firesteel/formats/onnx/math/families.h"
#include "firesteel/formats/onnx/math/functions.h"
#include "firesteel/formats/onnx/math/reducing.h"
#include "firesteel/formats/onnx/math/scattering.h"

namespace firesteel::detail::onnx::math {
namespace {

Wire gelu_slope(const OpCall& call, const Wire& x) {
  constexpr double kPeak = std::numbers::inv_sqrtpi / std::numbers::sqrt2;  // Of the bell curve.
  if (call.text("approximate") != "tanh")
    return (1 + erf(x / std::numbers::sqrt2)) / 2 + x * exp(x * x * -0.5) * kPeak;
  constexpr double kCubic = 0.044715;
  const Wire tanh = op("Tanh", {2 * kPeak * x * (1 + kCubic * x * x)});
  return (1 + tanh) / 2 + x * (1 - tanh * tanh) * kPeak * (1 + 3 * kCubic * x * x);
}

Wire elu_slope(const OpCall& call, const Wire& x) {
  const double negative = call.real("alpha") * call.real("scale");
  const double inner = call.real("input_scale");
  const Wire below = call.flag("is_result") ? x + negative : exp(x * inner) * negative;
  return where(less_equal(x, 0), below * inner, call.real("scale"));
}

// `slope` gets the argument called `name`.
void add_slope(RuleTable& rules, std::string_view names, const char* name,
               Wire (*slope)(const OpCall&, const Wire&)) {
  rules.add_closure(names, [=](const OpCall& call) {
    return operand(call, "grad_output") * slope(call, operand(call, name));
  });
}

Wire zeros_like_input(const OpCall& call) {
  return full(call.int_list("input_sizes"), 0, call.result_dtype());
}

}  // namespace

void add_gradient_rules(RuleTable& rules) {
  using Call = const OpCall&;
  using X = const Wire&;
  add_slope(rules, "tanh_backward", "output", [](Call, X y) { return 1 - y * y; });
  add_slope(rules, "sigmoid_backward", "output", [](Call, X y) { return y * (1 - y); });
  add_slope(rules, "gelu_backward", "self", gelu_slope);
  add_slope(rules, "elu_backward", "self_or_result", elu_slope);
  add_slope(rules, "silu_backward", "self", [](Call, X x) {
    const Wire gate = op("Sigmoid", {x});
    return gate * (1 + x * (1 - gate));
  });
  add_slope(rules, "softplus_backward", "self", [](Call call, X x) {
    const Wire scaled = x * call.real("beta");
    return where(greater(scaled, call.real("threshold")), 1, op("Sigmoid", {scaled}));
  });
  add_slope(rules, "leaky_relu_backward", "self", [](Call call, X x) {
    return where(greater(x, 0), 1, call.tensor("negative_slope", x.dtype()));
  });
  rules.add("threshold_backward", [](Call call) {
    const Wire is_cut = less_equal(operand(call), operand(call, "threshold"));
    return where(is_cut, 0, operand(call, "grad_output"));
  });

  rules.add("_softmax_backward_data", [](Call call) {
    const Wire y = operand(call, "output");
    const Wire gradient = operand(call, "grad_output");
    return y * (gradient - sum(gradient * y, {dims_of(call).dims, true}));
  });
  rules.add("_log_softmax_backward_data", [](Call call) {
    const Wire gradient = operand(call, "grad_output");
    return gradient - exp(operand(call, "output")) * sum(gradient, {dims_of(call).dims, true});
  });

  rules.add("select_backward", [](Call call) {
    return scatter_slices(zeros_like_input(call), call.integer("dim"), call.tensor("index"),
                          call.self());
  });
  rules.add("slice_backward", [](Call call) {
    const Wire zeros = zeros_like_input(call);
    const Wire places = slice(iota(size_of(zeros, call.dim())), 0, call.tensor("start"),
                              call.tensor("end"), call.tensor("step"));
    return scatter_slices(zeros, call.dim(), places, call.self());
  });
}

}  // namespace firesteel::detail::onnx::math
