#pragma once

#include <limits>
#include <numbers>

#include "firesteel/backends/xla/aten/lowering.h"

/// What the families of lowerings share.
namespace firesteel::detail::xla {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
inline constexpr double kPi = std::numbers::pi;

using Promotables = const std::vector<Promotable>&;
using OutputMask = const std::vector<bool>&;
using Text = const std::string&;
using MaybeText = const std::optional<std::string>&;

/// `dtype` if it is floating, and otherwise the default one.
ScalarType at_least_floating(ScalarType dtype);

/// `x`, which must be floating, in the dtype that PyTorch computes in.
Lazy widen(const Lazy& x);

/// `input` as `dtype`, held in the dtype that PyTorch computes in. A number skips the rounding.
Lazy widen(const Promotable& input, ScalarType dtype);

/// Declines unless all that are defined have the dtype of the first.
void require_one_dtype(LazyList values);

/// A number that PyTorch would refuse to store in `dtype` declines.
Lazy stored_as(const Promotable& number, ScalarType dtype);

/// The dimensions of a reduction, wrapped and sorted. None means all.
Shape reduced_dims(const Lazy& x, IntArrayRef dims);
Shape all_dims_but(const Lazy& x, int64_t dim);
int64_t count_over(const Lazy& x, IntArrayRef dims);
Lazy mean_over(const Lazy& x, IntArrayRef dims, bool keepdim = false);

/// `x`, with one dimension if it has none.
inline Lazy at_least_1d(const Lazy& x) { return x.rank() == 0 ? flatten(x) : x; }

/// A vector as a tensor of `rank` dimensions that varies along `dim`.
Lazy along(const Lazy& vector, int64_t dim, int64_t rank);

Lazy is_negative(const Lazy& x);  ///< The sign bit, so also of -0.
Lazy copy_sign(const Lazy& magnitude, const Lazy& sign_of);
Lazy log_add_exp(const Lazy& a, const Lazy& b);
Lazy softplus(const Lazy& x);

/// The norm of order `p` of a widened `x`.
Lazy vector_norm(const Lazy& x, double p, IntArrayRef dims, bool keepdim);

/// The running reduction along `dim`.
Lazy scan(const Lazy& x, const LazyOrNumber& initial, int64_t dim, Combiner combine);
Lazy cumulative_sum(const Lazy& x, int64_t dim);

/// The greatest or least element along `dim`, where NaN wins, and the first position that has it.
Lazies extreme_along(const Lazy& x, int64_t dim, bool greatest, bool keepdim);

/// `x` in order along `dim`, with NaN as the greatest, and each element's int32 position.
Lazies sort_along(const Lazy& x, int64_t dim, bool descending);

/// For each of `values` `[..., m]`, how many of `sorted` `[..., n]` are below it, or with `right`
/// not above it.
Lazy rank_in(const Lazy& sorted, const Lazy& values, bool right);

}  // namespace firesteel::detail::xla
