#pragma once

// The dtypes in which rules compute, and the elementwise functions that several of them need.

#include <limits>

#include "firesteel/formats/onnx/builder/op_call.h"
#include "firesteel/formats/onnx/builder/operations.h"

namespace firesteel::detail::onnx::math {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

/// A dtype that holds all values of `dtype`, and in which ONNX Runtime has arithmetic.
ScalarType wide(ScalarType dtype);
/// As `wide`, but float16 stays. It suits a rule of one node, which rounds only once.
ScalarType native(ScalarType dtype);
Wire widen(const Wire& x);
/// An argument in the dtype of the call's result, and then widened.
Wire operand(const OpCall& call, OpCall::Name name = "self");

Wire abs(const Wire& x);
/// These take every dtype.
Wire is_nan(const Wire& x);
Wire is_inf(const Wire& x);
/// Also true for -0.
Wire sign_bit(const Wire& x);

// These take float32 and float64.
Wire exp(const Wire& x);
Wire log(const Wire& x);
Wire sqrt(const Wire& x);
Wire trunc(const Wire& x);
Wire expm1(const Wire& x);
Wire log1p(const Wire& x);
Wire log_add_exp(const Wire& a, const Wire& b);
/// ONNX Runtime has these two only in float32, so a float64 result has seven right digits.
Wire erf(const Wire& x);
Wire atan(const Wire& x);

/// 1, 2, 4 ... 2^62, as int64.
Wire powers_of_two();

}  // namespace firesteel::detail::onnx::math
