#pragma once

// Reductions and scans, with LibTorch's results for NaN, for large integers and for no elements.

#include <functional>

#include "firesteel/formats/onnx/builder/op_call.h"
#include "firesteel/formats/onnx/builder/operations.h"

namespace firesteel::detail::onnx::math {

/// The dims to reduce. With none, a reduction leaves its input as it is.
struct Over {
  Ints dims;
  bool keeps = false;
};

Over all_dims(const Wire& x, bool keeps = false);
Ints other_dims(const Wire& x, int64_t dim);
/// From the arguments `dim` and `keepdim`. As in PyTorch, no dims stand for all.
Over dims_of(const OpCall& call);

/// `type` is one of ONNX's Reduce operators.
Wire reduce(std::string_view type, const Wire& x, const Over& over);
/// How many elements go into each result, in the dtype of `x`.
Wire count_of(const Wire& x, const Over& over);

// These take every dtype.
Wire any(const Wire& x, const Over& over);
/// An int64 for all integers.
Wire sum(const Wire& x, const Over& over);
Wire extreme(const Wire& x, const Over& over, bool is_max);
/// The first index of the extreme along `dim`.
Wire arg_extreme(const Wire& x, int64_t dim, bool keeps, bool is_max);

// These take float32 and float64.
Wire mean(const Wire& x, const Over& over);
Wire norm(const Wire& x, const Over& over, double order);

using LoopStep = std::function<Wire(const Wire& state, const Wire& number)>;
/// A Loop that calls `step` for 0, 1 ... `count` - 1.
Wire for_each_index(const Wire& count, const Wire& start, const LoopStep& step);
/// Calls `step` for each power of two up to `size`, the largest first. Only a dynamic size needs
/// a Loop.
Wire for_each_stride(const Wire& size, const Wire& start, const LoopStep& step);

}  // namespace firesteel::detail::onnx::math
