#include "firesteel/backends/xla/ops/support/families.h"

namespace firesteel::detail::xla {
namespace {

Value bounded(const Input& x, const Input& low, const Input& high) {
  require(low.defined() || high.defined(), "a bound");
  const ScalarType dtype = result_type({x, low, high});
  const auto bound = [&](const Input& given) {
    return given.boxed().isTensor() ? given.to(dtype) : stored_as(given, dtype);
  };
  Value result = x.to(dtype);
  require(!result.is_bool() || !(low.defined() && high.defined()), "numbers, not bool");
  if (low.defined()) result = maximum(result, bound(low));
  return high.defined() ? minimum(result, bound(high)) : result;
}

Value is_among(const Input& elements, const Input& candidates, bool invert) {
  const ScalarType dtype = result_type({elements, candidates});
  require(elements.dtype() != c10::kBool && candidates.dtype() != c10::kBool, "numbers, not bool");
  const Value found =
      reduce_max(unsqueeze(elements.to(dtype), -1) == flatten(candidates.to(dtype)), {-1});
  return invert ? ~found : found;
}

}  // namespace

void lower_comparisons(Lowerings& ops) {
  const auto add = [&](std::initializer_list<const char*> names, Comparison direction) {
    ops.add(names, [direction](Input a, Input b) {
      const ScalarType dtype = result_type({a, b});
      return compare(direction, a.to(dtype), b.to(dtype));
    });
  };
  add({"eq.Tensor", "eq.Scalar"}, Comparison::eq);
  add({"ne.Tensor", "ne.Scalar"}, Comparison::ne);
  add({"lt.Tensor", "lt.Scalar"}, Comparison::lt);
  add({"le.Tensor", "le.Scalar"}, Comparison::le);
  add({"gt.Tensor", "gt.Scalar"}, Comparison::gt);
  add({"ge.Tensor", "ge.Scalar"}, Comparison::ge);

  ops.add("logical_and", [](Arg a, Arg b) { return a.to(c10::kBool) & b.to(c10::kBool); });
  ops.add("logical_or", [](Arg a, Arg b) { return a.to(c10::kBool) | b.to(c10::kBool); });
  ops.add("logical_xor", [](Arg a, Arg b) { return a.to(c10::kBool) ^ b.to(c10::kBool); });
  ops.add("logical_not", [](Arg x) { return ~x.to(c10::kBool); });
  ops.add("isnan", is_nan);
  ops.add("isinf", is_inf);
  ops.add("isposinf", [](Arg x) { return is_inf(x) & ~is_negative(x); });
  ops.add("isneginf", [](Arg x) { return is_inf(x) & is_negative(x); });
  ops.add("signbit", is_negative);
  ops.add({"isin.Tensor_Tensor", "isin.Tensor_Scalar", "isin.Scalar_Tensor"},
          [](Input elements, Input candidates, Unused, bool invert) {
            return is_among(elements, candidates, invert);
          });

  ops.add("where.self", [](Arg condition, Input yes, Input no) {
    const ScalarType dtype = result_type({yes, no});
    return where(condition, yes.to(dtype), no.to(dtype));
  });
  ops.add({"masked_fill.Scalar", "masked_fill.Tensor"},
          [](Arg x, Arg mask, Input value) { return where(mask, stored_as(value, x.dtype()), x); });
  static const c10::IValue none;
  ops.add({"clamp", "clamp.Tensor"}, bounded);
  ops.add({"clamp_min", "clamp_min.Tensor"},
          [](Input x, Input low) { return bounded(x, low, Input(none)); });
  ops.add({"clamp_max", "clamp_max.Tensor"},
          [](Input x, Input high) { return bounded(x, Input(none), high); });
  const auto assert_true = [](Arg x) {
    require(x.numel() == 1, "one element");
    check_later(x == 0, "the asserted tensor to be true");
  };
  ops.add("_assert_async", assert_true);
  ops.add("_assert_async.msg", [=](Arg x, Unused) { assert_true(x); });
}

}  // namespace firesteel::detail::xla
