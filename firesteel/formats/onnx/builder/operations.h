#pragma once

// The operations that many rules need. All take negative dims, know the rank of their result, and
// add no node where there is nothing to do.
//
// On small constants they give constants, so arithmetic on fixed sizes leaves no trace. A weight
// that goes through `cast`, `reshape`, `unsqueeze`, `squeeze`, `permute`, `transpose`, `slice`,
// `select` or `concat` is written in its new form, unless the file would grow by that.

#include "firesteel/formats/onnx/builder/wire.h"

namespace firesteel::detail::onnx {

Wire cast(const Wire& x, ScalarType dtype);

// Both sides have one dtype. `/` is ONNX's Div, which truncates integers.
Wire operator+(const WireOrNumber& a, const WireOrNumber& b);
Wire operator-(const WireOrNumber& a, const WireOrNumber& b);
Wire operator*(const WireOrNumber& a, const WireOrNumber& b);
Wire operator/(const WireOrNumber& a, const WireOrNumber& b);
Wire operator-(const Wire& x);
Wire minimum(const WireOrNumber& a, const WireOrNumber& b);
Wire maximum(const WireOrNumber& a, const WireOrNumber& b);
/// Python's `//` and `%`, for integers.
Wire floor_divide(const WireOrNumber& a, const WireOrNumber& b);
Wire modulo(const WireOrNumber& a, const WireOrNumber& b);

Wire equal(const WireOrNumber& a, const WireOrNumber& b);
Wire less(const WireOrNumber& a, const WireOrNumber& b);
Wire less_equal(const WireOrNumber& a, const WireOrNumber& b);
Wire greater(const WireOrNumber& a, const WireOrNumber& b);
Wire greater_equal(const WireOrNumber& a, const WireOrNumber& b);
Wire logical_not(const Wire& x);
Wire logical_and(const Wire& a, const Wire& b);
Wire logical_or(const Wire& a, const Wire& b);
/// For every dtype. Two numbers give an int64.
Wire where(const Wire& condition, const WireOrNumber& a, const WireOrNumber& b);

/// The dims from `first` up to `end`. Empty if `end` is not above `first`.
Ints dim_range(int64_t first, int64_t end);
/// `x` with `count` dims of size 1 after its own.
Wire with_trailing_ones(const Wire& x, int64_t count);

/// An int64 of rank 0.
Wire size_of(const Wire& x, int64_t dim);
Wire numel_of(const Wire& x);
/// An int64 vector, of all sizes or of those from `start` up to `end`.
Wire shape_of(const Wire& x);
Wire shape_of(const Wire& x, int64_t start, int64_t end);
/// One `size_of` for each dim.
Wires sizes_of(const Wire& x);
/// An int64 vector of numbers, and of int64 wires of rank 0 or 1, as in
/// `int_list({shape_of(x, 0, 2), -1, size_of(x, 3)})`.
Wire int_list(std::initializer_list<WireOrNumber> items);
Wire int_list(const Wires& items);

/// As in PyTorch: one size may be -1, and 0 means 0.
Wire reshape(const Wire& x, const Wire& shape);
/// Joins the dims from `first` to `last`, both included.
Wire flatten(const Wire& x, int64_t first = 0, int64_t last = -1);
/// `dims` are those of the result.
Wire unsqueeze(const Wire& x, const Ints& dims);
Wire squeeze(const Wire& x, const Ints& dims);
Wire permute(const Wire& x, const Ints& dims);
Wire transpose(const Wire& x, int64_t a, int64_t b);
Wire move_dim(const Wire& x, int64_t from, int64_t to);
/// As Python's `start:end:step`, with `step` above 0. `kToEnd` leaves the end open.
inline constexpr int64_t kToEnd = std::numeric_limits<int64_t>::max();
Wire slice(const Wire& x, int64_t dim, const WireOrNumber& start, const WireOrNumber& end,
           const WireOrNumber& step = 1);
/// Drops `dim`. `index` has rank 0, and may be negative.
Wire select(const Wire& x, int64_t dim, const WireOrNumber& index);
/// ONNX's Gather: the dims of `indices` take the place of `dim`.
Wire take(const Wire& x, int64_t dim, const Wire& indices);
Wire flip(const Wire& x, const Ints& dims);
Wire concat(const Wires& parts, int64_t dim);
/// Broadcasts `x` and `shape` against each other.
Wire expand(const Wire& x, const Wire& shape);

/// `value` is a number, or a wire of rank 0.
Wire full(const Wire& shape, const WireOrNumber& value, ScalarType dtype);
/// 0, 1, ... `count` - 1, as int64.
Wire iota(const WireOrNumber& count);

/// Floats from 0 up to 1, drawn anew in each run.
Wire random_fractions(const Wire& shape);

/// `x`, but the run fails unless `holds`, a bool of rank 0. Runtimes show `message` in their error.
Wire guarded(const Wire& x, const Wire& holds, std::string message);

}  // namespace firesteel::detail::onnx
