#pragma once

#include <concepts>

#include "firesteel/backends/xla/lazy/constants.h"

/// Elementwise operations. Operands broadcast as in PyTorch. Two Lazies must have one dtype, and a
/// number takes the dtype of the Lazy beside it. What XLA does not define for a dtype declines.
namespace firesteel::detail::xla {

/// A Lazy or a number. A C++ number becomes a constant, and a Scalar an input.
class LazyOrNumber {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  LazyOrNumber(const Lazy& value) : value_(&value) {}
  LazyOrNumber(const Scalar& number) : number_(number), is_input_(true) {}
  template <class T>
    requires std::is_arithmetic_v<T>
  LazyOrNumber(T number) : number_(number) {}
  // NOLINTEND(google-explicit-constructor)

  /// Null for a number.
  const Lazy* value() const { return value_; }

  /// The operand as a Lazy of `dtype`. Declines if it is a Lazy of another.
  Lazy as(ScalarType dtype) const;

 private:
  const Lazy* value_ = nullptr;
  Scalar number_;
  bool is_input_ = false;
};

/// For operations not named below, as in `floating_unary("chlo.bessel_i1e", x)`.
Lazy unary(const OpForm& form, const Lazy& x);
Lazy floating_unary(const OpForm& form, const Lazy& x);
Lazy binary(const OpForm& form, const LazyOrNumber& a, const LazyOrNumber& b);
Lazy floating_binary(const OpForm& form, const LazyOrNumber& a, const LazyOrNumber& b);

/// On bool, + is "or" and * is "and". Integer / and % round toward zero, as in C++.
Lazy operator+(const LazyOrNumber& a, const LazyOrNumber& b);
Lazy operator-(const LazyOrNumber& a, const LazyOrNumber& b);
Lazy operator*(const LazyOrNumber& a, const LazyOrNumber& b);
Lazy operator/(const LazyOrNumber& a, const LazyOrNumber& b);
Lazy operator%(const LazyOrNumber& a, const LazyOrNumber& b);
Lazy operator-(const Lazy& x);

/// Logical on bool, bitwise on integers. >> keeps the sign of a signed type.
Lazy operator&(const LazyOrNumber& a, const LazyOrNumber& b);
Lazy operator|(const LazyOrNumber& a, const LazyOrNumber& b);
Lazy operator^(const LazyOrNumber& a, const LazyOrNumber& b);
Lazy operator<<(const Lazy& a, const LazyOrNumber& b);
Lazy operator>>(const Lazy& a, const LazyOrNumber& b);
Lazy operator~(const Lazy& x);

enum class Relation : uint8_t { eq, ne, lt, le, gt, ge };

/// With `total_order`, -NaN < -inf < -0 < +0 < inf < NaN.
Lazy compare(Relation direction, const LazyOrNumber& a, const LazyOrNumber& b,
             bool total_order = false);

Lazy operator==(const LazyOrNumber& a, const LazyOrNumber& b);
Lazy operator!=(const LazyOrNumber& a, const LazyOrNumber& b);
Lazy operator<(const LazyOrNumber& a, const LazyOrNumber& b);
Lazy operator<=(const LazyOrNumber& a, const LazyOrNumber& b);
Lazy operator>(const LazyOrNumber& a, const LazyOrNumber& b);
Lazy operator>=(const LazyOrNumber& a, const LazyOrNumber& b);

/// At least one of `yes` and `no` must be a Lazy.
Lazy where(const Lazy& condition, const LazyOrNumber& yes, const LazyOrNumber& no);

/// These propagate NaN.
Lazy maximum(const LazyOrNumber& a, const LazyOrNumber& b);
Lazy minimum(const LazyOrNumber& a, const LazyOrNumber& b);
Lazy clamp(const Lazy& x, const LazyOrNumber& low, const LazyOrNumber& high);

Lazy pow(const LazyOrNumber& base, const LazyOrNumber& exponent);
Lazy atan2(const LazyOrNumber& y, const LazyOrNumber& x);

Lazy abs(const Lazy& x);
Lazy sign(const Lazy& x);  ///< NaN for NaN.
Lazy square(const Lazy& x);

/// These leave integers as they are.
Lazy floor(const Lazy& x);
Lazy ceil(const Lazy& x);
Lazy trunc(const Lazy& x);
Lazy round_to_even(const Lazy& x);

/// These take any real dtype.
Lazy is_nan(const Lazy& x);
Lazy is_inf(const Lazy& x);
Lazy is_finite(const Lazy& x);

inline Lazy exp(const Lazy& x) { return floating_unary("stablehlo.exponential", x); }
inline Lazy expm1(const Lazy& x) { return floating_unary("stablehlo.exponential_minus_one", x); }
inline Lazy log(const Lazy& x) { return floating_unary("stablehlo.log", x); }
inline Lazy log1p(const Lazy& x) { return floating_unary("stablehlo.log_plus_one", x); }
inline Lazy sqrt(const Lazy& x) { return floating_unary("stablehlo.sqrt", x); }
inline Lazy rsqrt(const Lazy& x) { return floating_unary("stablehlo.rsqrt", x); }
inline Lazy sigmoid(const Lazy& x) { return floating_unary("stablehlo.logistic", x); }
inline Lazy sin(const Lazy& x) { return floating_unary("stablehlo.sine", x); }
inline Lazy cos(const Lazy& x) { return floating_unary("stablehlo.cosine", x); }
inline Lazy tan(const Lazy& x) { return floating_unary("chlo.tan", x); }
inline Lazy tanh(const Lazy& x) { return floating_unary("stablehlo.tanh", x); }
inline Lazy erf(const Lazy& x) { return floating_unary("chlo.erf", x); }
inline Lazy erfc(const Lazy& x) { return floating_unary("chlo.erfc", x); }
inline Lazy erfinv(const Lazy& x) { return floating_unary("chlo.erf_inv", x); }
inline Lazy lgamma(const Lazy& x) { return floating_unary("chlo.lgamma", x); }

Lazy complex(const Lazy& real_part, const Lazy& imaginary_part);
Lazy real(const Lazy& x);
Lazy imag(const Lazy& x);

/// The same bits as `dtype`. A narrower dtype adds a last dimension, and a wider one consumes it.
Lazy bitcast(const Lazy& x, ScalarType dtype);

/// float for half and bfloat16, and otherwise `dtype`: what PyTorch computes in.
ScalarType opmath(ScalarType dtype);
inline Lazy to_opmath(const Lazy& x) { return x.to(opmath(x.dtype())); }

}  // namespace firesteel::detail::xla
