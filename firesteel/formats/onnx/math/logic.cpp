// Comparisons, tests of values, operations on bits, and choices by a mask.

#include "firesteel/formats/onnx/math/families.h"
#include "firesteel/formats/onnx/math/functions.h"

namespace firesteel::detail::onnx::math {
namespace {

using Relation = Wire (*)(const WireOrNumber&, const WireOrNumber&);

void add_comparison(RuleTable& rules, std::string_view names, Relation relation) {
  rules.add_closure(names, [=](const OpCall& call) {
    const ScalarType dtype = call.promoted({"self", "other"});
    return relation(widen(call.tensor("self", dtype)), widen(call.tensor("other", dtype)));
  });
}

// `type` is ONNX's operator for bools.
void add_connective(RuleTable& rules, std::string_view logical, std::string_view bitwise,
                    const char* type) {
  const auto on_bools = [=](const OpCall& call) {
    return op(type, {call.tensor("self", at::kBool), call.tensor("other", at::kBool)});
  };
  rules.add_closure(logical, on_bools);
  rules.add_closure(bitwise, [=](const OpCall& call) {
    if (call.result_dtype() == at::kBool) return on_bools(call);
    return op(std::string("Bitwise") + type, {operand(call), operand(call, "other")});
  });
}

// ONNX's BitShift takes no signed integers. A count that is negative or too large shifts all out.
Wire shift(const OpCall& call, bool goes_left) {
  if (call.result_dtype() == at::kUInt64) refuse("a shift of ", at::kUInt64, " has no rule");
  const Wire x = cast(operand(call), at::kLong);
  const Wire given = cast(operand(call, "other"), at::kLong);
  const Wire count = where(less(given, 0), 64, minimum(given, 64));
  const Wire first = take(powers_of_two(), 0, count / 2);
  const Wire second = take(powers_of_two(), 0, count - count / 2);
  return goes_left ? x * first * second : floor_divide(floor_divide(x, first), second);
}

Wire is_finite(const Wire& x) { return logical_not(logical_or(is_nan(x), is_inf(x))); }

Wire is_close(const OpCall& call) {
  Wire a = widen(call.self());
  Wire b = widen(call.tensor("other"));
  Wire same = equal(a, b);
  if (call.flag("equal_nan")) same = logical_or(same, logical_and(is_nan(a), is_nan(b)));
  if (call.real("rtol") == 0 && call.real("atol") == 0) return same;
  if (!a.is_floating()) a = cast(a, at::kFloat);
  b = cast(b, a.dtype());
  const Wire error = abs(a - b);
  const Wire allowed = abs(b * call.real("rtol")) + call.real("atol");
  return logical_or(same, logical_and(is_finite(error), less_equal(error, allowed)));
}

}  // namespace

void add_logic_rules(RuleTable& rules) {
  using Call = const OpCall&;
  add_comparison(rules, "eq", equal);
  add_comparison(rules, "ne not_equal", [](const WireOrNumber& a, const WireOrNumber& b) {
    return logical_not(equal(a, b));
  });
  add_comparison(rules, "lt less", less);
  add_comparison(rules, "le less_equal", less_equal);
  add_comparison(rules, "gt greater", greater);
  add_comparison(rules, "ge greater_equal", greater_equal);

  add_connective(rules, "logical_and", "bitwise_and __and__", "And");
  add_connective(rules, "logical_or", "bitwise_or __or__", "Or");
  add_connective(rules, "logical_xor", "bitwise_xor __xor__", "Xor");
  rules.add("logical_not", [](Call call) { return logical_not(cast(call.self(), at::kBool)); });
  rules.add("bitwise_not", [](Call call) {
    return op(call.result_dtype() == at::kBool ? "Not" : "BitwiseNot", {call.self()});
  });
  rules.add("bitwise_left_shift __lshift__", [](Call call) { return shift(call, true); });
  rules.add("bitwise_right_shift __rshift__", [](Call call) { return shift(call, false); });

  rules.add("isnan", [](Call call) { return is_nan(call.self()); });
  rules.add("isinf", [](Call call) { return is_inf(call.self()); });
  rules.add("isfinite", [](Call call) { return is_finite(call.self()); });
  rules.add("isposinf isneginf", [](Call call) {
    const Relation side = call.name() == "isposinf" ? greater : less;
    return logical_and(is_inf(call.self()), side(widen(call.self()), 0));
  });
  rules.add("signbit", [](Call call) { return sign_bit(call.self()); });
  rules.add("isclose", is_close);

  rules.add("where", [](Call call) {
    const ScalarType dtype = call.result_dtype();
    return where(call.tensor("condition", at::kBool), call.tensor("self", dtype),
                 call.tensor("other", dtype));
  });
  rules.add("masked_fill", [](Call call) {
    const Wire x = call.self();
    return where(call.tensor("mask", at::kBool), call.tensor("value", x.dtype()), x);
  });
}

}  // namespace firesteel::detail::onnx::math
