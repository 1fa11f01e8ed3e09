// Elementwise arithmetic on two or three operands, any of which may be a number.

#include <numbers>

#include "firesteel/formats/onnx/math/families.h"
#include "firesteel/formats/onnx/math/functions.h"
#include "firesteel/formats/onnx/math/reducing.h"

namespace firesteel::detail::onnx::math {
namespace {

using Binary = Wire (*)(const Wire&, const Wire&);

Wire native_operand(const OpCall& call, OpCall::Name name) {
  return cast(call.tensor(name, call.result_dtype()), native(call.result_dtype()));
}

// LibTorch does not round a factor or a divisor of rank 0 to float16, where 1e-9 would be 0.
std::pair<Wire, Wire> factors(const OpCall& call) {
  const ScalarType dtype = call.result_dtype();
  const Wire other = call.tensor("other");
  if (c10::isReducedFloatingType(dtype) && other.rank() == 0 && other.dtype() != dtype)
    return {operand(call), cast(other, at::kFloat)};
  return {native_operand(call, "self"), native_operand(call, "other")};
}

Wire times_alpha(const OpCall& call, OpCall::Name name) {
  return native_operand(call, name) * native_operand(call, "alpha");
}

Wire fmod(const Wire& a, const Wire& b) { return op("Mod", {a, b}, {{"fmod", 1}}); }

// Whether Python's remainder is a whole divisor away from C's.
Wire wraps_around(const Wire& a, const Wire& b) {
  return less(op("Sign", {fmod(a, b)}) * op("Sign", {b}), 0);
}

Wire remainder(const Wire& a, const Wire& b) {
  if (!a.is_floating()) return modulo(a, b);
  return where(wraps_around(a, b), fmod(a, b) + b, fmod(a, b));
}

// floor(a / b) would make 10 of 1 // 0.1, which is 9.
Wire floored_quotient(const Wire& a, const Wire& b) {
  if (!a.is_floating()) return floor_divide(a, b);
  const Wire truncated = op("Round", {(a - fmod(a, b)) / b});
  return where(equal(b, 0), a / b, truncated - cast(wraps_around(a, b), a.dtype()));
}

Wire divide(const OpCall& call) {
  const auto [a, b] = factors(call);
  const std::string mode = call.has("rounding_mode") ? call.text("rounding_mode") : "";
  if (mode == "floor" || call.name() == "floor_divide") return floored_quotient(widen(a), widen(b));
  return mode == "trunc" && a.is_floating() ? trunc(widen(a / b)) : a / b;
}

// By repeated squaring, since ONNX Runtime's Pow has only the digits of a double. To a negative
// power, all but 1 and -1 give 0.
Wire integer_power(const Wire& base, const Wire& exponent) {
  const Wire is_negative = less(exponent, 0);
  const Wire times = where(is_negative, modulo(exponent, 2), exponent);
  const Wire start = where(logical_and(is_negative, logical_not(equal(abs(base), 1))), 0, 1);
  const at::Tensor known = times.contents();
  const Wire most = known.defined() && known.numel() > 0
                        ? constant(known.max())
                        : maximum(extreme(times, all_dims(times), true), 0);
  return for_each_stride(most, start, [&](const Wire& x, const Wire& bit) {
    return x * x * where(equal(modulo(times / bit, 2), 1), base, 1);
  });
}

Wire power(const OpCall& call) {
  const Wire base = operand(call);
  const Wire exponent = operand(call, "exponent");
  if (!base.is_floating()) return integer_power(cast(base, at::kLong), cast(exponent, at::kLong));
  // LibTorch takes a root for these, which differs from the power at minus infinity.
  const bool is_fixed = call.is_number("exponent") && call.is_fixed("exponent");
  if (is_fixed && call.real("exponent") == 0.5) return sqrt(base);
  if (is_fixed && call.real("exponent") == -0.5) return op("Reciprocal", {sqrt(base)});
  return op("Pow", {base, exponent});
}

// Clip passes over a bound that is NaN, and makes infinity finite if a bound is left out.
Wire clamp(const OpCall& call) {
  Wire x = native_operand(call, "self");
  const Wire low = native_operand(call, "min");
  const Wire high = native_operand(call, "max");
  const bool is_plain = low.number() && high.number() && low.rank() + high.rank() == 0 &&
                        low.number()->toDouble() <= high.number()->toDouble();
  if (is_plain) return op("Clip", {x, low, high});
  if (low) x = maximum(x, low);
  return high ? minimum(x, high) : x;
}

// From the nearer end, so that both ends are exact.
Wire lerp(const OpCall& call) {
  const Wire start = operand(call);
  const Wire end = operand(call, "end");
  const Wire weight = call.tensor("weight", start.dtype());
  const Wire is_near = less(abs(weight), 0.5);
  return where(is_near, start, end) + where(is_near, weight, weight - 1) * (end - start);
}

Wire with_sign_of(const Wire& size, const Wire& sign) {
  return abs(size) * where(sign_bit(sign), constant(-1, size.dtype()), 1);
}

// |a / b|, and 1 for two zeros or two infinities.
Wire slope(const Wire& a, const Wire& b) { return where(equal(abs(a), abs(b)), 1, abs(a / b)); }

Wire atan2(const Wire& y, const Wire& x) {
  const Wire angle = where(logical_and(equal(y, 0), equal(x, 0)), 0, atan(slope(y, x)));
  return with_sign_of(where(sign_bit(x), std::numbers::pi - angle, angle), y);
}

Wire hypot(const Wire& a, const Wire& b) {
  const Wire longer = maximum(abs(a), abs(b));
  const Wire ratio = slope(minimum(abs(a), abs(b)), longer);
  return where(logical_or(is_inf(a), is_inf(b)), kInfinity, longer * sqrt(1 + ratio * ratio));
}

// `x` times `logarithm`, but 0 where `x` is 0 and `y` is a number.
Wire times_log(const Wire& x, const Wire& y, const Wire& logarithm) {
  return where(logical_and(equal(x, 0), logical_not(is_nan(y))), 0, x * logarithm);
}

Wire unless_nan(const Wire& x, const Wire& other) {
  return x.is_floating() ? where(is_nan(x), other, x) : x;
}

void add_formula(RuleTable& rules, std::string_view names, Binary formula) {
  rules.add_closure(
      names, [=](const OpCall& call) { return formula(operand(call), operand(call, "other")); });
}

}  // namespace

void add_binary_rules(RuleTable& rules) {
  using Call = const OpCall&;
  using X = const Wire&;
  rules.add("add",
            [](Call call) { return native_operand(call, "self") + times_alpha(call, "other"); });
  rules.add("sub subtract",
            [](Call call) { return native_operand(call, "self") - times_alpha(call, "other"); });
  rules.add("rsub",
            [](Call call) { return native_operand(call, "other") - times_alpha(call, "self"); });
  rules.add("mul multiply", [](Call call) {
    const auto [a, b] = factors(call);
    return a * b;
  });
  rules.add("div divide true_divide floor_divide", divide);
  rules.add("pow float_power", power);
  rules.add("clamp clip clamp_min clamp_max", clamp);
  rules.add("lerp", lerp);
  rules.add("addcmul addcdiv", [](Call call) {
    const Wire x = operand(call);
    const Wire first = operand(call, "tensor1") * call.tensor("value", x.dtype());
    const Wire second = operand(call, "tensor2");
    return x + (call.name() == "addcmul" ? first * second : first / second);
  });
  rules.add("heaviside", [](Call call) {
    const Wire x = operand(call);
    return where(equal(x, 0), operand(call, "values"), cast(greater(x, 0), x.dtype()));
  });

  add_formula(rules, "remainder", remainder);
  add_formula(rules, "fmod", fmod);
  add_formula(rules, "maximum max.other", [](X a, X b) { return maximum(a, b); });
  add_formula(rules, "minimum min.other", [](X a, X b) { return minimum(a, b); });
  add_formula(rules, "fmax", [](X a, X b) { return maximum(unless_nan(a, b), unless_nan(b, a)); });
  add_formula(rules, "fmin", [](X a, X b) { return minimum(unless_nan(a, b), unless_nan(b, a)); });
  add_formula(rules, "copysign", with_sign_of);
  add_formula(rules, "atan2 arctan2", atan2);
  add_formula(rules, "hypot", hypot);
  add_formula(rules, "ldexp", [](X a, X b) { return a * op("Pow", {2, b}); });
  add_formula(rules, "xlogy special_xlogy", [](X a, X b) { return times_log(a, b, log(b)); });
  add_formula(rules, "special_xlog1py", [](X a, X b) { return times_log(a, b, log1p(b)); });
  add_formula(rules, "logaddexp", log_add_exp);
  add_formula(rules, "logaddexp2", [](X a, X b) {
    return log_add_exp(a * std::numbers::ln2, b * std::numbers::ln2) / std::numbers::ln2;
  });
}

}  // namespace firesteel::detail::onnx::math
