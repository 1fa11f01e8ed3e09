#pragma once

// The functions with which a model computes sizes, on wires of rank 0 and with Python's rules.

#include "firesteel/formats/onnx/builder/wire.h"
#include "firesteel/graph/model/scalar_functions.h"

namespace firesteel::detail::onnx {

/// Refuses a function that ONNX cannot compute, such as a stride.
Wire compute_scalar(graph::ScalarFunction function, const Wires& arguments);

/// As Python's `bool`, for a number or a tensor of one element.
Wire truth_of(const Wire& x);

}  // namespace firesteel::detail::onnx
