#include "firesteel/backends/cpu/replay/lowering.h"

namespace firesteel::detail::cpu {
namespace {

std::optional<float> number_in(const c10::IValue& value) {
  if (value.isDouble() || value.isInt()) return value.toScalar().toFloat();
  if (!value.isTensor() || !value.toTensor().unsafeGetTensorImpl()->is_wrapped_number() ||
      value.toTensor().is_complex()) {
    return std::nullopt;
  }
  return static_cast<float>(value.toTensor().item<double>());
}

/// The operator's first one or two arguments are the operands, and the second may be a number.
bool lower_formula(Lowering& lowering, const Call& call, Formula formula, int operands,
                   float factor = 1) {
  const at::Tensor& result = call.results[0];
  const at::Tensor& a = call.arguments[0].toTensor();
  const std::optional<float> number = operands == 2 ? number_in(call.arguments[1]) : 0;
  if (!number && !call.arguments[1].isTensor()) return false;
  const at::Tensor b = number ? at::Tensor() : call.arguments[1].toTensor();
  if (!are_alike(a, result) || (b.defined() && !are_alike(b, result))) return false;
  auto& task = lowering.launch(
      lowering.kernels().map,
      {.formula = formula, .size = result.numel(), .scalar = number.value_or(0), .factor = factor});
  lowering.write(task.out, result);
  lowering.read(task.a, a);
  lowering.read(task.b, b);
  lowering.allow_in_place();
  return true;
}

Rule formula(Formula which, int operands) {
  return [=](Lowering& lowering, const Call& call) {
    return lower_formula(lowering, call, which, operands);
  };
}

Rule addition(float sign) {
  return [=](Lowering& lowering, const Call& call) {
    const auto alpha = number_in(call["alpha"]);
    return alpha && lower_formula(lowering, call, Formula::add, 2, sign * *alpha);
  };
}

Rule gelu(Formula exact, Formula approximate, int operands) {
  return [=](Lowering& lowering, const Call& call) {
    const bool is_exact = call["approximate"].toStringRef() == "none";
    return lower_formula(lowering, call, is_exact ? exact : approximate, operands);
  };
}

bool lower_threshold_backward(Lowering& lowering, const Call& call) {
  return call["threshold"].toScalar().equal(0) &&
         lower_formula(lowering, call, Formula::relu_backward, 2);
}

}  // namespace

void add_elementwise_rules(Rules& rules) {
  const auto add = [&](const std::string& name, const std::string& overload, const Rule& rule) {
    rules[name + overload] = rules[name + "_" + overload] = rule;
  };
  for (const char* overload : {".Tensor", ".Scalar"}) {
    add("add", overload, addition(1));
    add("sub", overload, addition(-1));
    add("mul", overload, formula(Formula::multiply, 2));
    add("div", overload, formula(Formula::divide, 2));
  }
  add("relu", "", formula(Formula::relu, 1));
  add("sigmoid", "", formula(Formula::sigmoid, 1));
  add("silu", "", formula(Formula::silu, 1));
  add("gelu", "", gelu(Formula::gelu, Formula::gelu_tanh, 1));
  rules["threshold_backward"] = lower_threshold_backward;
  rules["sigmoid_backward"] = formula(Formula::sigmoid_backward, 2);
  rules["silu_backward"] = formula(Formula::silu_backward, 2);
  rules["tanh_backward"] = formula(Formula::tanh_backward, 2);
  rules["gelu_backward"] = gelu(Formula::gelu_backward, Formula::gelu_tanh_backward, 2);
}

}  // namespace firesteel::detail::cpu
