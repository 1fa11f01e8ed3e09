#include "firesteel/backends/xla/ops/support/families.h"

namespace firesteel::detail::xla {
namespace {

Lazy bounded(const Promotable& x, const Promotable& low, const Promotable& high) {
  require(low.defined() || high.defined(), "a bound");
  const ScalarType dtype = result_type({x, low, high});
  const auto bound = [&](const Promotable& given) {
    return given.boxed().isTensor() ? given.to(dtype) : stored_as(given, dtype);
  };
  Lazy result = x.to(dtype);
  require(!result.is_bool() || !(low.defined() && high.defined()), "numbers, not bool");
  if (low.defined()) result = maximum(result, bound(low));
  return high.defined() ? minimum(result, bound(high)) : result;
}

Lazy is_among(const Promotable& elements, const Promotable& candidates, bool invert) {
  const ScalarType dtype = result_type({elements, candidates});
  require(elements.dtype() != c10::kBool && candidates.dtype() != c10::kBool, "numbers, not bool");
  const Lazy found =
      reduce_max(unsqueeze(elements.to(dtype), -1) == flatten(candidates.to(dtype)), {-1});
  return invert ? ~found : found;
}

}  // namespace

void lower_comparisons(Lowerings& ops) {
  const auto add = [&](std::initializer_list<const char*> names, Relation direction) {
    ops.add(names, [direction](Promotable a, Promotable b) {
      const ScalarType dtype = result_type({a, b});
      return compare(direction, a.to(dtype), b.to(dtype));
    });
  };
  add({"eq.Tensor", "eq.Scalar"}, Relation::eq);
  add({"ne.Tensor", "ne.Scalar"}, Relation::ne);
  add({"lt.Tensor", "lt.Scalar"}, Relation::lt);
  add({"le.Tensor", "le.Scalar"}, Relation::le);
  add({"gt.Tensor", "gt.Scalar"}, Relation::gt);
  add({"ge.Tensor", "ge.Scalar"}, Relation::ge);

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
          [](Promotable elements, Promotable candidates, Unused, bool invert) {
            return is_among(elements, candidates, invert);
          });

  ops.add("where.self", [](Arg condition, Promotable yes, Promotable no) {
    const ScalarType dtype = result_type({yes, no});
    return where(condition, yes.to(dtype), no.to(dtype));
  });
  ops.add({"masked_fill.Scalar", "masked_fill.Tensor"}, [](Arg x, Arg mask, Promotable value) {
    return where(mask, stored_as(value, x.dtype()), x);
  });
  static const c10::IValue none;
  ops.add({"clamp", "clamp.Tensor"}, bounded);
  ops.add({"clamp_min", "clamp_min.Tensor"},
          [](Promotable x, Promotable low) { return bounded(x, low, Promotable(none)); });
  ops.add({"clamp_max", "clamp_max.Tensor"},
          [](Promotable x, Promotable high) { return bounded(x, Promotable(none), high); });
  const auto assert_true = [](Arg x) {
    require(x.numel() == 1, "one element");
    check_later(x == 0, "the asserted tensor to be true");
  };
  ops.add("_assert_async", assert_true);
  ops.add("_assert_async.msg", [=](Arg x, Unused) { assert_true(x); });
}

}  // namespace firesteel::detail::xla
