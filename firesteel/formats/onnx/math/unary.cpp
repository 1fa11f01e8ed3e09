// Elementwise functions of one tensor.

#include <ATen/ops/full.h>

#include <cmath>
#include <numbers>

#include "firesteel/formats/onnx/builder/onnx_node.h"
#include "firesteel/formats/onnx/math/families.h"
#include "firesteel/formats/onnx/math/functions.h"

namespace firesteel::detail::onnx::math {
namespace {

using std::numbers::ln2;
using std::numbers::pi;
using Unary = Wire (*)(const Wire&);

Wire cosh_by_formula(const Wire& x) { return exp(x - ln2) + exp(-x - ln2); }

Wire asinh_by_formula(const Wire& x) {
  const Wire size = abs(x);
  const Wire moderate = log1p(size + x * x / (1 + sqrt(1 + x * x)));
  return op("Sign", {x}) * where(greater(size, 1e9), log(size) + ln2, moderate);
}

// From 2 on, 1 - erf(x) has too few digits left, and Laplace's continued fraction converges fast.
Wire erfc(const Wire& x) {
  Wire fraction = x;
  for (int k = 12; k > 0; --k) fraction = x + (k / 2.0) / fraction;
  return where(less(x, 2), 1 - erf(x), exp(-(x * x)) * std::numbers::inv_sqrtpi / fraction);
}

// For a power of the base, the quotient can just miss the whole number, which `floor` would show.
Wire logarithm(const Wire& x, double base) {
  const Wire quotient = log(x) / std::log(base);
  const Wire whole = op("Round", {quotient});
  return where(equal(op("Pow", {base, whole}), x), whole, quotient);
}

Wire sinc(const Wire& x) { return where(equal(x, 0), 1, op("Sin", {x * pi}) / (x * pi)); }

// The two gamma functions are reflected to above 0.5, and then shifted to where Stirling's series
// is good. Their terms cancel, so they need float64.
constexpr int kGammaShift = 8;

Wire log_gamma(const Wire& given) {
  const Wire x = cast(given, at::kDouble);
  const Wire z = maximum(x, 1 - x);
  const Wire y = z + kGammaShift;
  Wire result = (y - 0.5) * log(y) - y + std::log(2 * pi) / 2 + (1 - 1 / (30 * y * y)) / (12 * y);
  for (int i = 0; i < kGammaShift; ++i) result = result - log(z + i);
  const Wire reflected = log(pi / abs(op("Sin", {(x - op("Round", {x})) * pi}))) - result;
  return where(is_inf(x), kInfinity, where(less(x, 0.5), reflected, result));
}

Wire digamma(const Wire& given) {
  const Wire x = cast(given, at::kDouble);
  const Wire z = maximum(x, 1 - x);
  const Wire y = z + kGammaShift;
  Wire result = log(y) - 0.5 / y - (1 - 0.1 / (y * y)) / (12 * y * y);
  for (int i = 0; i < kGammaShift; ++i) result = result - 1 / (z + i);
  const Wire angle = (x - op("Round", {x})) * pi;
  const Wire reflected = result - pi * op("Cos", {angle}) / op("Sin", {angle});
  return where(less(x, 0.5), where(logical_and(less(x, 0), equal(angle, 0)), kNan, reflected),
               result);
}

Wire entropy(const Wire& x) {
  return where(less(x, 0), -kInfinity, where(equal(x, 0), 0, -x * log(x)));
}

// ONNX Runtime's Sigmoid is 0 below -17, where its logarithm is still a modest number.
Wire log_rule(const OpCall& call) {
  const Wire x = cast(call.self(), native(call.result_dtype()));
  if (x.node()->type != "Sigmoid") return op("Log", {x});
  const Wire score = cast(x.node()->inputs[0], wide(x.dtype()));
  return minimum(score, 0) - log1p(exp(-abs(score)));
}

// `formula` is for float64, where ONNX Runtime has `type` only for float32.
void add_operator(RuleTable& rules, std::string_view names, const char* type,
                  Unary formula = nullptr) {
  rules.add_closure(names, [=](const OpCall& call) {
    const Wire x = cast(call.self(), native(call.result_dtype()));
    return formula != nullptr && x.dtype() == at::kDouble ? formula(x) : op(type, {x});
  });
}

void add_formula(RuleTable& rules, std::string_view names, Unary formula) {
  rules.add_closure(names, [=](const OpCall& call) {
    return formula(cast(call.self(), wide(call.result_dtype())));
  });
}

// These leave integers as they are.
void add_rounding(RuleTable& rules, std::string_view names, Unary formula) {
  rules.add_closure(names, [=](const OpCall& call) {
    return call.self().is_floating() ? formula(widen(call.self())) : call.self();
  });
}

Wire round_to_decimals(const OpCall& call) {
  if (!call.self().is_floating() && call.integer("decimals") == 0) return call.self();
  const Wire x = operand(call);
  const int64_t decimals = call.integer("decimals");
  const double scale = std::pow(10.0, std::abs(decimals));
  return decimals < 0 ? op("Round", {x / scale}) * scale : op("Round", {x * scale}) / scale;
}

Wire logit(const OpCall& call) {
  Wire x = operand(call);
  if (call.has("eps") && call.real("eps") >= 0) {
    const Wire eps = call.tensor("eps", x.dtype());
    x = where(less(x, eps), eps, minimum(x, 1 - eps));
  }
  return log(x / (1 - x));
}

Wire nan_to_num(const OpCall& call) {
  const Wire x = call.self();
  if (!x.is_floating()) return call.self();
  const at::Tensor infinity = at::full({}, kInfinity, x.dtype());
  const double largest = infinity.nextafter(-infinity).item<double>();
  const auto given = [&](OpCall::Name name, double otherwise) {
    return call.has(name) ? call.tensor(name, x.dtype()) : constant(otherwise, x.dtype());
  };
  const Wire bound = where(less(widen(x), 0), given("neginf", -largest), given("posinf", largest));
  return where(is_nan(x), given("nan", 0), where(is_inf(x), bound, x));
}

}  // namespace

void add_unary_rules(RuleTable& rules) {
  using X = const Wire&;
  add_operator(rules, "abs absolute", "Abs");
  add_operator(rules, "neg negative", "Neg");
  add_operator(rules, "reciprocal", "Reciprocal");
  add_operator(rules, "sqrt", "Sqrt");
  add_operator(rules, "exp", "Exp");
  rules.add("log", log_rule);
  add_operator(rules, "sin", "Sin");
  add_operator(rules, "cos", "Cos");
  add_operator(rules, "tanh", "Tanh");
  add_operator(rules, "sigmoid special_expit", "Sigmoid");
  add_operator(rules, "erf special_erf", "Erf", erf);
  add_operator(rules, "tan", "Tan", [](X x) { return op("Sin", {x}) / op("Cos", {x}); });
  add_operator(rules, "atan arctan", "Atan", atan);
  add_operator(rules, "asin arcsin", "Asin", [](X x) { return atan(x / sqrt((1 - x) * (1 + x))); });
  add_operator(rules, "acos arccos", "Acos", [](X x) { return 2 * atan(sqrt((1 - x) / (1 + x))); });
  add_operator(rules, "cosh", "Cosh", cosh_by_formula);
  add_operator(rules, "sinh", "Sinh", [](X x) { return op("Tanh", {x}) * cosh_by_formula(x); });
  add_operator(rules, "asinh arcsinh", "Asinh", asinh_by_formula);
  add_operator(rules, "acosh arccosh", "Acosh",
               [](X x) { return 2 * log(sqrt((x + 1) / 2) + sqrt((x - 1) / 2)); });
  add_operator(rules, "atanh arctanh", "Atanh", [](X x) { return (log1p(x) - log1p(-x)) / 2; });

  add_formula(rules, "square", [](X x) { return x * x; });
  add_formula(rules, "rsqrt", [](X x) { return op("Reciprocal", {sqrt(x)}); });
  add_formula(rules, "exp2 special_exp2", [](X x) { return op("Pow", {2, x}); });
  add_formula(rules, "expm1 special_expm1", expm1);
  add_formula(rules, "log1p special_log1p", log1p);
  add_formula(rules, "log2", [](X x) { return logarithm(x, 2); });
  add_formula(rules, "log10", [](X x) { return logarithm(x, 10); });
  add_formula(rules, "erfc special_erfc", erfc);
  add_formula(rules, "special_ndtr", [](X x) { return (1 + erf(x / std::numbers::sqrt2)) / 2; });
  add_formula(rules, "sinc special_sinc", sinc);
  add_formula(rules, "lgamma special_gammaln", log_gamma);
  add_formula(rules, "digamma special_digamma special_psi", digamma);
  add_formula(rules, "special_entr", entropy);
  add_formula(rules, "deg2rad", [](X x) { return x * (pi / 180); });
  add_formula(rules, "rad2deg", [](X x) { return x * (180 / pi); });
  add_formula(rules, "frac", [](X x) { return x - trunc(x); });
  add_formula(rules, "sign sgn",
              [](X x) { return op("Sign", {x.is_floating() ? where(is_nan(x), 0, x) : x}); });

  add_rounding(rules, "floor", [](X x) { return op("Floor", {x}); });
  add_rounding(rules, "ceil", [](X x) { return op("Ceil", {x}); });
  add_rounding(rules, "round.default", [](X x) { return op("Round", {x}); });
  add_rounding(rules, "trunc fix", trunc);

  rules.add("round.decimals special_round", round_to_decimals);
  rules.add("logit special_logit", logit);
  rules.add("nan_to_num", nan_to_num);
}

}  // namespace firesteel::detail::onnx::math
