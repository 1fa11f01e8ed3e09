#include <cmath>

#include "firesteel/backends/xla/ops/support/families.h"

namespace firesteel::detail::xla {
namespace {

using UnaryFormula = Lazy (*)(const Lazy&);

void lower_real_functions(Lowerings& ops) {
  const std::initializer_list<std::pair<const char*, UnaryFormula>> formulas{
      {"acos", [](Arg x) { return atan2(sqrt((1 - x) * (1 + x)), x); }},
      {"acosh", [](Arg x) { return where(x < 1, kNan, unary("chlo.acosh", x)); }},
      {"angle", [](Arg x) { return where(is_nan(x), x, where(x < 0, kPi, zeros_like(x))); }},
      {"asin", [](Arg x) { return atan2(x, sqrt((1 - x) * (1 + x))); }},
      {"asinh", [](Arg x) { return unary("chlo.asinh", x); }},
      {"atan", [](Arg x) { return atan2(x, 1); }},
      {"atanh", [](Arg x) { return 0.5 * (log1p(x) - log1p(-x)); }},
      {"cos", cos},
      {"cosh", [](Arg x) { return unary("chlo.cosh", x); }},
      {"erf", erf},
      {"erfc", erfc},
      {"erfinv", erfinv},
      {"exp", exp},
      {"exp2", [](Arg x) { return pow(2, x); }},
      {"expm1", expm1},
      {"log", log},
      {"log10", [](Arg x) { return log(x) * std::numbers::log10e; }},
      {"log1p", log1p},
      // Exact on powers of two, where a caller may round the result.
      {"log2",
       [](Arg x) {
         const Lazy rough = log(x) * std::numbers::log2e;
         return where(pow(2, round_to_even(rough)) == x, round_to_even(rough), rough);
       }},
      {"reciprocal", [](Arg x) { return 1 / x; }},
      {"rsqrt", rsqrt},
      {"sigmoid", sigmoid},
      {"sin", sin},
      {"sinc", [](Arg x) { return where(x == 0, 1, sin(kPi * x) / (kPi * x)); }},
      {"sinh", [](Arg x) { return unary("chlo.sinh", x); }},
      {"sqrt", sqrt},
      {"tan", tan},
      {"tanh", tanh}};
  for (const auto& [name, formula] : formulas) lower_real_function(ops, name, formula);
}

// The mantissa in [0.5, 1) and the exponent, from a float's bits.
Lazies split_float(const Lazy& x) {
  require(x.dtype() != c10::kDouble, "a dtype whose bits a TPU can read");
  constexpr int kFractionBits = 23;
  constexpr int kHalfExponent = 126;
  constexpr int kExponentMask = 0xff << kFractionBits;
  const Lazy wide = widen(x);
  const Lazy bits = bitcast(wide, c10::kInt);
  const Lazy is_plain = is_finite(wide) & (wide != 0);
  const Lazy mantissa =
      bitcast((bits & ~kExponentMask) | (kHalfExponent << kFractionBits), c10::kFloat);
  return {where(is_plain, mantissa, wide).to(x.dtype()),
          where(is_plain, ((bits & kExponentMask) >> kFractionBits) - kHalfExponent, 0)};
}

Lazy largest_finite(ScalarType dtype) {
  constexpr double kLargestBFloat16 = 0x1.fep127;
  return constant(dtype == c10::kDouble  ? std::numeric_limits<double>::max()
                  : dtype == c10::kFloat ? std::numeric_limits<float>::max()
                  : dtype == c10::kHalf  ? 65504
                                         : kLargestBFloat16,
                  dtype);
}

}  // namespace

void lower_real_function(Lowerings& ops, const char* name, UnaryFormula formula) {
  ops.add(name, [formula](Arg x) {
    const ScalarType dtype = at_least_floating(x.dtype());
    return formula(widen(x.to(dtype))).to(dtype);
  });
}

void lower_unary(Lowerings& ops) {
  lower_real_functions(ops);
  ops.add("abs", [](Arg x) { return abs(x); });
  ops.add("neg", [](Arg x) { return -x; });
  ops.add("ceil", [](Arg x) { return ceil(x); });
  ops.add("floor", [](Arg x) { return floor(x); });
  ops.add("trunc", [](Arg x) { return trunc(x); });
  ops.add("round", [](Arg x) { return round_to_even(x); });
  ops.add("round.decimals", [](Arg x, int64_t decimals) {
    const Scalar scale = std::pow(10.0, std::abs(decimals));
    const Lazy wide = widen(x);
    return (decimals < 0 ? round_to_even(wide / scale) * scale
                         : round_to_even(wide * scale) / scale)
        .to(x.dtype());
  });
  ops.add("frac", [](Arg x) { return (widen(x) - trunc(widen(x))).to(x.dtype()); });
  ops.add({"sign", "sgn"}, [](Arg x) { return where(is_nan(x), 0, sign(x)); });
  ops.add("bitwise_not", [](Arg x) { return ~x; });
  ops.add("conj_physical.out", [](Arg x) { return x; });
  ops.add("frexp.Tensor", [](Arg x) { return split_float(x); });
  ops.add("nan_to_num", [](Arg x, Promotable nan, Promotable high, Promotable low) {
    if (!x.is_floating()) return x;
    const Lazy most = largest_finite(x.dtype());
    const auto either = [&](const Promotable& given, Arg otherwise) {
      return given.defined() ? given.to(x.dtype()) : otherwise;
    };
    return where(
        is_nan(x), either(nan, zeros_like(most)),
        where(x == kInfinity, either(high, most), where(x == -kInfinity, either(low, -most), x)));
  });
}

}  // namespace firesteel::detail::xla
