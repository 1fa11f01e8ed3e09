#pragma once

#include <concepts>

#include "firesteel/backends/xla/lazy/constants.h"

/// Elementwise operations. Operands broadcast as in PyTorch. Two Values must have one dtype, and a
/// number takes the dtype of the Value beside it. What XLA does not define for a dtype declines.
namespace firesteel::detail::xla {

/// A Value or a number. A C++ number becomes a constant, and a Scalar an input.
class Operand {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  Operand(const Value& value) : value_(&value) {}
  Operand(const Scalar& number) : number_(number), is_input_(true) {}
  template <class T>
    requires std::is_arithmetic_v<T>
  Operand(T number) : number_(number) {}
  // NOLINTEND(google-explicit-constructor)

  /// Null for a number.
  const Value* value() const { return value_; }

  /// The operand as a Value of `dtype`. Declines if it is a Value of another.
  Value as(ScalarType dtype) const;

 private:
  const Value* value_ = nullptr;
  Scalar number_;
  bool is_input_ = false;
};

/// For operations not named below, as in `floating_unary("chlo.bessel_i1e", x)`.
Value unary(const OpForm& form, const Value& x);
Value floating_unary(const OpForm& form, const Value& x);
Value binary(const OpForm& form, const Operand& a, const Operand& b);
Value floating_binary(const OpForm& form, const Operand& a, const Operand& b);

/// On bool, + is "or" and * is "and". Integer / and % round toward zero, as in C++.
Value operator+(const Operand& a, const Operand& b);
Value operator-(const Operand& a, const Operand& b);
Value operator*(const Operand& a, const Operand& b);
Value operator/(const Operand& a, const Operand& b);
Value operator%(const Operand& a, const Operand& b);
Value operator-(const Value& x);

/// Logical on bool, bitwise on integers. >> keeps the sign of a signed type.
Value operator&(const Operand& a, const Operand& b);
Value operator|(const Operand& a, const Operand& b);
Value operator^(const Operand& a, const Operand& b);
Value operator<<(const Value& a, const Operand& b);
Value operator>>(const Value& a, const Operand& b);
Value operator~(const Value& x);

enum class Comparison : uint8_t { eq, ne, lt, le, gt, ge };

/// With `total_order`, -NaN < -inf < -0 < +0 < inf < NaN.
Value compare(Comparison direction, const Operand& a, const Operand& b, bool total_order = false);

Value operator==(const Operand& a, const Operand& b);
Value operator!=(const Operand& a, const Operand& b);
Value operator<(const Operand& a, const Operand& b);
Value operator<=(const Operand& a, const Operand& b);
Value operator>(const Operand& a, const Operand& b);
Value operator>=(const Operand& a, const Operand& b);

/// At least one of `yes` and `no` must be a Value.
Value where(const Value& condition, const Operand& yes, const Operand& no);

/// These propagate NaN.
Value maximum(const Operand& a, const Operand& b);
Value minimum(const Operand& a, const Operand& b);
Value clamp(const Value& x, const Operand& low, const Operand& high);

Value pow(const Operand& base, const Operand& exponent);
Value atan2(const Operand& y, const Operand& x);

Value abs(const Value& x);
Value sign(const Value& x);  ///< NaN for NaN.
Value square(const Value& x);

/// These leave integers as they are.
Value floor(const Value& x);
Value ceil(const Value& x);
Value trunc(const Value& x);
Value round_to_even(const Value& x);

/// These take any real dtype.
Value is_nan(const Value& x);
Value is_inf(const Value& x);
Value is_finite(const Value& x);

inline Value exp(const Value& x) { return floating_unary("stablehlo.exponential", x); }
inline Value expm1(const Value& x) { return floating_unary("stablehlo.exponential_minus_one", x); }
inline Value log(const Value& x) { return floating_unary("stablehlo.log", x); }
inline Value log1p(const Value& x) { return floating_unary("stablehlo.log_plus_one", x); }
inline Value sqrt(const Value& x) { return floating_unary("stablehlo.sqrt", x); }
inline Value rsqrt(const Value& x) { return floating_unary("stablehlo.rsqrt", x); }
inline Value sigmoid(const Value& x) { return floating_unary("stablehlo.logistic", x); }
inline Value sin(const Value& x) { return floating_unary("stablehlo.sine", x); }
inline Value cos(const Value& x) { return floating_unary("stablehlo.cosine", x); }
inline Value tan(const Value& x) { return floating_unary("chlo.tan", x); }
inline Value tanh(const Value& x) { return floating_unary("stablehlo.tanh", x); }
inline Value erf(const Value& x) { return floating_unary("chlo.erf", x); }
inline Value erfc(const Value& x) { return floating_unary("chlo.erfc", x); }
inline Value erfinv(const Value& x) { return floating_unary("chlo.erf_inv", x); }
inline Value lgamma(const Value& x) { return floating_unary("chlo.lgamma", x); }

Value complex(const Value& real_part, const Value& imaginary_part);
Value real(const Value& x);
Value imag(const Value& x);

/// The same bits as `dtype`. A narrower dtype adds a last dimension, and a wider one consumes it.
Value bitcast(const Value& x, ScalarType dtype);

/// float for half and bfloat16, and otherwise `dtype`: what PyTorch computes in.
ScalarType opmath(ScalarType dtype);
inline Value to_opmath(const Value& x) { return x.to(opmath(x.dtype())); }

}  // namespace firesteel::detail::xla
