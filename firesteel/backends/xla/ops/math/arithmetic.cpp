#include <cmath>

#include "firesteel/backends/xla/ops/support/families.h"

namespace firesteel::detail::xla {
namespace {

using BinaryFormula = Lazy (*)(const Lazy&, const Lazy&);

Lazy promoted(const Promotable& a, const Promotable& b, BinaryFormula formula) {
  const ScalarType dtype = result_type({a, b});
  return formula(widen(a, dtype), widen(b, dtype)).to(dtype);
}

Lazy promoted_to_real(const Promotable& a, const Promotable& b, BinaryFormula formula) {
  const ScalarType dtype = at_least_floating(result_type({a, b}));
  return formula(widen(a, dtype), widen(b, dtype)).to(dtype);
}

// Unlike `promoted`, it rounds a number to the result's dtype first.
Lazy promoted_exactly(const Promotable& a, const Promotable& b, BinaryFormula formula) {
  const ScalarType dtype = result_type({a, b});
  return formula(to_opmath(a.to(dtype)), to_opmath(b.to(dtype))).to(dtype);
}

Lazy times(const Lazy& x, const Scalar& factor) {
  require(x.is_floating() || !factor.isFloatingPoint(), "a whole factor for integers");
  require(x.is_bool() || !factor.isBoolean(), "a factor that is a number");
  return factor.toDouble() == 1 ? x : x * factor;
}

Lazy subtract(const Promotable& a, const Promotable& b, const Scalar& alpha) {
  require(a.dtype() != c10::kBool && b.dtype() != c10::kBool, "numbers, not bool");
  const ScalarType dtype = result_type({a, b});
  return (widen(a, dtype) - times(widen(b, dtype), alpha)).to(dtype);
}

Lazy divisor(const Lazy& b) {
  if (b.is_integer()) check_later(b == 0, "integer divisors other than 0");
  return b;
}

Lazy signs_differ(const Lazy& rest, const Lazy& b) { return (rest != 0) & ((rest < 0) != (b < 0)); }

Lazy floored_remainder(const Lazy& a, const Lazy& b) {
  const Lazy rest = a % divisor(b);
  return where(signs_differ(rest, b), rest + b, rest);
}

// As Python's //, so that it agrees with the remainder where a / b rounds to a whole number.
Lazy floored_quotient(const Lazy& a, const Lazy& b) {
  const Lazy rest = a % divisor(b);
  const Lazy below = signs_differ(rest, b).to(a.dtype());
  if (a.is_integer()) return a / b - below;
  const Lazy quotient = round_to_even((a - rest) / b - below);
  return where(b == 0, a / b, where(quotient == 0, copy_sign(quotient, a / b), quotient));
}

Lazy greatest_divisor(const Lazy& a, const Lazy& b) {
  require(a.is_integer(), "integers");
  const Shape shape = broadcast_shapes(a.shape(), b.shape());
  if (c10::multiply_integers(shape) == 0) return zeros(shape, a.dtype());
  return while_loop(
      {broadcast_to(abs(a), shape), broadcast_to(abs(b), shape)},
      [](const Lazies& pair) { return reduce_max(pair[1] != 0, all_dims(pair[1])); },
      [](const Lazies& pair) {
        const Lazy done = pair[1] == 0;
        return Lazies{where(done, pair[0], pair[1]), where(done, 0, pair[0] % pair[1])};
      })[0];
}

Lazy hypotenuse(const Lazy& a, const Lazy& b) {
  const Lazy large = maximum(abs(widen(a)), abs(b));
  const Lazy ratio = where(large == 0, 0, minimum(abs(a), abs(b)) / large);
  return where(is_inf(a) | is_inf(b), kInfinity, large * sqrt(1 + ratio * ratio));
}

// The usual exponents are written into the program, where they need no call to pow.
Lazy raise(const Promotable& base, const Promotable& exponent) {
  const ScalarType dtype = result_type({base, exponent});
  const Lazy x = widen(base, dtype);
  const auto number = exponent.number();
  const double power = number ? number->toDouble() : kNan;
  require(x.is_floating() || !(power < 0) || exponent.boxed().isTensor(), "a power that is whole");
  const Lazy result = power == 1                       ? x
                      : power == 2                     ? x * x
                      : power == 3                     ? x * x * x
                      : power == 0.5                   ? sqrt(x)
                      : power == -0.5                  ? rsqrt(x)
                      : x.is_floating() && power == -1 ? 1 / x
                      : x.is_floating() && power == -2 ? 1 / (x * x)
                                                       : pow(x, widen(exponent, dtype));
  return result.to(dtype);
}

Lazy times_log(const Lazy& x, const Lazy& y, const Lazy& logarithm) {
  return where((x == 0) & ~is_nan(y), 0, x * logarithm);
}

void lower_binary_formulas(Lowerings& ops) {
  using Promote = Lazy (*)(const Promotable&, const Promotable&, BinaryFormula);
  const auto add = [&](std::initializer_list<const char*> names, Promote promote,
                       BinaryFormula formula) {
    ops.add(names, [=](Promotable a, Promotable b) { return promote(a, b, formula); });
  };
  add({"mul.Tensor", "mul.Scalar"}, promoted, [](Arg a, Arg b) { return a * b; });
  add({"div.Tensor", "div.Scalar"}, promoted_to_real, [](Arg a, Arg b) { return a / b; });
  add({"floor_divide"}, promoted, floored_quotient);
  add({"remainder.Tensor", "remainder.Scalar", "remainder.Scalar_Tensor"}, promoted_exactly,
      floored_remainder);
  add({"fmod.Tensor", "fmod.Scalar"}, promoted_exactly,
      [](Arg a, Arg b) { return a % divisor(b); });
  add({"maximum"}, promoted, [](Arg a, Arg b) { return maximum(a, b); });
  add({"minimum"}, promoted, [](Arg a, Arg b) { return minimum(a, b); });
  add({"fmax"}, promoted, [](Arg a, Arg b) { return where(is_nan(a) | (b > a), b, a); });
  add({"fmin"}, promoted, [](Arg a, Arg b) { return where(is_nan(a) | (b < a), b, a); });
  add({"atan2"}, promoted_to_real, [](Arg a, Arg b) { return atan2(a, b); });
  add({"copysign.Tensor"}, promoted_to_real, copy_sign);
  add({"hypot"}, promoted, hypotenuse);
  add({"logaddexp"}, promoted, log_add_exp);
  add({"logaddexp2"}, promoted, [](Arg a, Arg b) {
    return log_add_exp(widen(a) * std::numbers::ln2, b * std::numbers::ln2) * std::numbers::log2e;
  });
  add({"xlogy.Tensor"}, promoted_to_real, [](Arg x, Arg y) { return times_log(x, y, log(y)); });
  add({"special_xlog1py"}, promoted_to_real,
      [](Arg x, Arg y) { return times_log(x, y, log1p(y)); });
  add({"gcd"}, promoted, greatest_divisor);
  add({"lcm"}, promoted,
      [](Arg a, Arg b) { return abs(a / maximum(greatest_divisor(a, b), 1) * b); });
  add({"bitwise_and.Tensor", "bitwise_and.Scalar"}, promoted, [](Arg a, Arg b) { return a & b; });
  add({"bitwise_or.Tensor", "bitwise_or.Scalar"}, promoted, [](Arg a, Arg b) { return a | b; });
  add({"bitwise_xor.Tensor", "bitwise_xor.Scalar"}, promoted, [](Arg a, Arg b) { return a ^ b; });
  add({"bitwise_left_shift.Tensor", "__lshift__.Tensor", "__lshift__.Scalar", "__ilshift__.Tensor",
       "__ilshift__.Scalar"},
      promoted, [](Arg a, Arg b) { return a << b; });
  add({"bitwise_right_shift.Tensor", "__rshift__.Tensor", "__rshift__.Scalar", "__irshift__.Tensor",
       "__irshift__.Scalar"},
      promoted, [](Arg a, Arg b) { return a >> b; });
}

}  // namespace

void lower_arithmetic(Lowerings& ops) {
  lower_binary_formulas(ops);
  ops.add({"add.Tensor", "add.Scalar"}, [](Promotable a, Promotable b, Number alpha) {
    const ScalarType dtype = result_type({a, b});
    return (widen(a, dtype) + times(widen(b, dtype), alpha)).to(dtype);
  });
  ops.add({"sub.Tensor", "sub.Scalar"}, subtract);
  ops.add({"rsub.Tensor", "rsub.Scalar"},
          [](Promotable a, Promotable b, Number alpha) { return subtract(b, a, alpha); });
  ops.add({"div.Tensor_mode", "div.Scalar_mode"}, [](Promotable a, Promotable b, MaybeText mode) {
    if (!mode) return promoted_to_real(a, b, [](Arg x, Arg y) { return x / y; });
    if (mode == "floor") return promoted(a, b, floored_quotient);
    require(mode == "trunc", "a known rounding mode");
    const ScalarType dtype = result_type({a, b});
    return trunc((widen(a, dtype) / divisor(widen(b, dtype))).to(dtype));
  });
  ops.add({"pow.Tensor_Tensor", "pow.Tensor_Scalar", "pow.Scalar"}, raise);
  ops.add("nextafter", [](Arg a, Arg b) {
    require(a.dtype() != c10::kDouble, "a dtype whose bits a TPU can read");
    return floating_binary("chlo.next_after", a, b);
  });
  ops.add("heaviside",
          [](Arg x, Arg at_zero) { return where(x == 0, at_zero, (x > 0).to(x.dtype())); });
  ops.add("addcmul", [](Promotable x, Promotable a, Promotable b, Number factor) {
    const ScalarType dtype = result_type({x, a, b});
    require(dtype != c10::kBool, "numbers, not bool");
    return (widen(x, dtype) + widen(a, dtype) * factor * widen(b, dtype)).to(dtype);
  });
  ops.add("addcdiv", [](Promotable x, Promotable a, Promotable b, Number factor) {
    require(c10::isFloatingType(result_type({a, b})), "a floating quotient");
    const ScalarType dtype = result_type({x, a, b});
    return (widen(x, dtype) + widen(a, dtype) * factor / widen(b, dtype)).to(dtype);
  });
  ops.add({"lerp.Tensor", "lerp.Scalar"}, [](Arg start, Arg end, Promotable weight) {
    require_one_dtype({start, end});
    const Lazy w = widen(weight, start.dtype());
    const Lazy span = widen(end) - widen(start);
    return where(abs(w) < 0.5, widen(start) + w * span, widen(end) - (1 - w) * span)
        .to(start.dtype());
  });
  ops.add("complex",
          [](Arg real_part, Arg imaginary_part) { return complex(real_part, imaginary_part); });
  ops.add("polar",
          [](Arg radius, Arg angle) { return complex(radius * cos(angle), radius * sin(angle)); });
}

}  // namespace firesteel::detail::xla
