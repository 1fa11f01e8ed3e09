#pragma once

// The functions with which a model computes sizes. They follow Python's rules for int, float and
// bool, and throw where an int would not fit 64 bits.

#include <ATen/core/ivalue.h>

#include <string_view>

namespace firesteel::detail::graph {

using ScalarFunction = c10::IValue (*)(c10::ArrayRef<c10::IValue>);

/// The function of that name in Python, such as "floordiv" or "sym_max", without its package. Null
/// if there is none that takes `count` arguments.
ScalarFunction find_scalar_function(std::string_view name, size_t count);

/// As Python's `bool`, for a number or a tensor of one element.
bool is_true(const c10::IValue& value);

}  // namespace firesteel::detail::graph
