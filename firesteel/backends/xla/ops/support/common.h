#pragma once

#include <limits>
#include <numbers>

#include "firesteel/backends/xla/aten/lowering.h"

/// What the families of lowerings share.
namespace firesteel::detail::xla {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
inline constexpr double kPi = std::numbers::pi;

using Inputs = const std::vector<Input>&;
using OutputMask = const std::vector<bool>&;
using Text = const std::string&;
using MaybeText = const std::optional<std::string>&;

/// `dtype` if it is floating, and otherwise the default one.
ScalarType at_least_floating(ScalarType dtype);

/// `x`, which must be floating, in the dtype that PyTorch computes in.
Value widen(const Value& x);

/// `input` as `dtype`, held in the dtype that PyTorch computes in. A number skips the rounding.
Value widen(const Input& input, ScalarType dtype);

/// Declines unless all that are defined have the dtype of the first.
void require_one_dtype(ValueList values);

/// A number that PyTorch would refuse to store in `dtype` declines.
Value stored_as(const Input& number, ScalarType dtype);

/// The dimensions of a reduction, wrapped and sorted. None means all.
Shape reduced_dims(const Value& x, IntArrayRef dims);
Shape all_dims_but(const Value& x, int64_t dim);
int64_t count_over(const Value& x, IntArrayRef dims);
Value mean_over(const Value& x, IntArrayRef dims, bool keepdim = false);

/// `x`, with one dimension if it has none.
inline Value at_least_1d(const Value& x) { return x.rank() == 0 ? flatten(x) : x; }

/// A vector as a tensor of `rank` dimensions that varies along `dim`.
Value along(const Value& vector, int64_t dim, int64_t rank);

Value is_negative(const Value& x);  ///< The sign bit, so also of -0.
Value copy_sign(const Value& magnitude, const Value& sign_of);
Value log_add_exp(const Value& a, const Value& b);
Value softplus(const Value& x);

/// The norm of order `p` of a widened `x`.
Value vector_norm(const Value& x, double p, IntArrayRef dims, bool keepdim);

/// The running reduction along `dim`.
Value scan(const Value& x, const Operand& initial, int64_t dim, Combiner combine);
Value cumulative_sum(const Value& x, int64_t dim);

/// The greatest or least element along `dim`, where NaN wins, and the first position that has it.
Values extreme_along(const Value& x, int64_t dim, bool greatest, bool keepdim);

/// `x` in order along `dim`, with NaN as the greatest, and each element's int32 position.
Values sort_along(const Value& x, int64_t dim, bool descending);

/// For each of `values` `[..., m]`, how many of `sorted` `[..., n]` are below it, or with `right`
/// not above it.
Value rank_in(const Value& sorted, const Value& values, bool right);

}  // namespace firesteel::detail::xla
