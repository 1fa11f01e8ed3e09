#include "firesteel/formats/onnx/math/functions.h"

#include <numbers>

namespace firesteel::detail::onnx::math {
namespace {

Wire in_float32(std::string_view type, const Wire& x) {
  return cast(op(type, {cast(x, at::kFloat)}), x.dtype());
}

Wire test_of_reals(std::string_view type, const Wire& x) {
  return x.is_floating() ? op(type, {x}) : full(shape_of(x), false, at::kBool);
}

}  // namespace

ScalarType wide(ScalarType dtype) {
  if (c10::isFloatingType(dtype)) return dtype == at::kDouble ? dtype : at::kFloat;
  if (dtype == at::kUInt32) return at::kLong;
  return c10::elementSize(dtype) < sizeof(int32_t) ? at::kInt : dtype;
}

ScalarType native(ScalarType dtype) { return dtype == at::kHalf ? dtype : wide(dtype); }

Wire widen(const Wire& x) { return x ? cast(x, wide(x.dtype())) : x; }

Wire operand(const OpCall& call, OpCall::Name name) {
  return widen(call.tensor(name, call.result_dtype()));
}

Wire abs(const Wire& x) { return op("Abs", {x}); }
Wire is_nan(const Wire& x) { return test_of_reals("IsNaN", x); }
Wire is_inf(const Wire& x) { return test_of_reals("IsInf", x); }

Wire sign_bit(const Wire& x) {
  const Wire y = widen(x);
  return less(y.is_floating() ? y + op("Reciprocal", {y}) : y, 0);
}

Wire exp(const Wire& x) { return op("Exp", {x}); }
Wire log(const Wire& x) { return op("Log", {x}); }
Wire sqrt(const Wire& x) { return op("Sqrt", {x}); }
Wire trunc(const Wire& x) { return where(greater(x, 0), op("Floor", {x}), op("Ceil", {x})); }
Wire erf(const Wire& x) { return in_float32("Erf", x); }
Wire atan(const Wire& x) { return in_float32("Atan", x); }

Wire expm1(const Wire& x) { return op("Tanh", {x * 0.5}) * (exp(x) + 1); }

// The quotient undoes the rounding of 1 + x.
Wire log1p(const Wire& x) {
  const Wire rounded = (x + 1) - 1;
  const Wire plain = log(x + 1);
  return where(equal(rounded, 0), x, where(equal(rounded, x), plain, plain * (x / rounded)));
}

Wire log_add_exp(const Wire& a, const Wire& b) {
  return maximum(a, b) + where(equal(a, b), std::numbers::ln2, log1p(exp(-abs(a - b))));
}

Wire powers_of_two() {
  Ints powers(std::numeric_limits<int64_t>::digits);
  for (size_t i = 0; i < powers.size(); ++i) powers[i] = int64_t{1} << i;
  return integers(powers);
}

}  // namespace firesteel::detail::onnx::math
