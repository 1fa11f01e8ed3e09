#pragma once

// A Value as bytes, for the trip to another process of the same program.

#include <ATen/core/Tensor.h>

#include "firesteel/core/value.h"

namespace firesteel::detail {

at::Tensor pack_value(const Value& value);
/// Its tensors are on the CPU, and share the memory of `bytes`.
Value unpack_value(const at::Tensor& bytes);

}  // namespace firesteel::detail
