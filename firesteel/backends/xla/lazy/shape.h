#pragma once

#include "firesteel/backends/xla/lazy/math.h"

/// Operations that move elements. A single `dim` may be negative; lists of dimensions may not.
namespace firesteel::detail::xla {

/// begin, begin + 1, ..., end - 1.
Shape dim_range(int64_t begin, int64_t end);

/// One size may be -1.
Lazy reshape(const Lazy& x, IntArrayRef shape);
/// What `x` is a reshape of, or else `x`.
Lazy before_reshape(const Lazy& x);
/// What `x` is a permutation of, or else `x`, and which of its dimensions each of `x`'s is.
std::pair<Lazy, Shape> before_permute(const Lazy& x);

Lazy flatten(const Lazy& x);
Lazy unsqueeze(const Lazy& x, int64_t dim);
Lazy squeeze(const Lazy& x, int64_t dim);

/// Dimension i of the result is dimension `order[i]` of `x`.
Lazy permute(const Lazy& x, IntArrayRef order);
Lazy transpose(const Lazy& x, int64_t a, int64_t b);
Lazy move_dim(const Lazy& x, int64_t from, int64_t to);

/// Broadcasts as PyTorch does, with the last dimensions aligned.
Lazy broadcast_to(const Lazy& x, IntArrayRef shape);

/// Dimension i of `x` becomes dimension `dims[i]` of the result.
Lazy broadcast_in_dim(const Lazy& x, IntArrayRef shape, IntArrayRef dims);

/// No `steps` means steps of 1.
Lazy slice(const Lazy& x, IntArrayRef starts, IntArrayRef ends, IntArrayRef steps = {});
Lazy narrow(const Lazy& x, int64_t dim, int64_t start, int64_t length);

/// `x` at `index` of `dim`, without that dimension.
Lazy select(const Lazy& x, int64_t dim, int64_t index);

/// `starts` are 0-dimensional integers of one dtype, and are clamped so that the slice fits.
Lazy dynamic_slice(const Lazy& x, LazyList starts, IntArrayRef sizes);
Lazy dynamic_update_slice(const Lazy& x, const Lazy& update, LazyList starts);

Lazy concatenate(LazyList parts, int64_t dim);
Lazy stack(LazyList parts, int64_t dim);
Lazy reverse(const Lazy& x, IntArrayRef dims);

/// Negative edges crop. `interior` goes between elements; none means 0.
Lazy pad(const Lazy& x, const LazyOrNumber& padding, IntArrayRef low, IntArrayRef high,
         IntArrayRef interior = {});
Lazy pad_dim(const Lazy& x, const LazyOrNumber& padding, int64_t dim, int64_t low, int64_t high);

}  // namespace firesteel::detail::xla
