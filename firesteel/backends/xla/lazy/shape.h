#pragma once

#include "firesteel/backends/xla/lazy/math.h"

/// Operations that move elements. A single `dim` may be negative; lists of dimensions may not.
namespace firesteel::detail::xla {

/// begin, begin + 1, ..., end - 1.
Shape dim_range(int64_t begin, int64_t end);

/// One size may be -1.
Value reshape(const Value& x, IntArrayRef shape);
/// What `x` is a reshape of, or else `x`.
Value before_reshape(const Value& x);
/// What `x` is a permutation of, or else `x`, and which of its dimensions each of `x`'s is.
std::pair<Value, Shape> before_permute(const Value& x);

Value flatten(const Value& x);
Value unsqueeze(const Value& x, int64_t dim);
Value squeeze(const Value& x, int64_t dim);

/// Dimension i of the result is dimension `order[i]` of `x`.
Value permute(const Value& x, IntArrayRef order);
Value transpose(const Value& x, int64_t a, int64_t b);
Value move_dim(const Value& x, int64_t from, int64_t to);

/// Broadcasts as PyTorch does, with the last dimensions aligned.
Value broadcast_to(const Value& x, IntArrayRef shape);

/// Dimension i of `x` becomes dimension `dims[i]` of the result.
Value broadcast_in_dim(const Value& x, IntArrayRef shape, IntArrayRef dims);

/// No `steps` means steps of 1.
Value slice(const Value& x, IntArrayRef starts, IntArrayRef ends, IntArrayRef steps = {});
Value narrow(const Value& x, int64_t dim, int64_t start, int64_t length);

/// `x` at `index` of `dim`, without that dimension.
Value select(const Value& x, int64_t dim, int64_t index);

/// `starts` are 0-dimensional integers of one dtype, and are clamped so that the slice fits.
Value dynamic_slice(const Value& x, ValueList starts, IntArrayRef sizes);
Value dynamic_update_slice(const Value& x, const Value& update, ValueList starts);

Value concatenate(ValueList parts, int64_t dim);
Value stack(ValueList parts, int64_t dim);
Value reverse(const Value& x, IntArrayRef dims);

/// Negative edges crop. `interior` goes between elements; none means 0.
Value pad(const Value& x, const Operand& padding, IntArrayRef low, IntArrayRef high,
          IntArrayRef interior = {});
Value pad_dim(const Value& x, const Operand& padding, int64_t dim, int64_t low, int64_t high);

}  // namespace firesteel::detail::xla
