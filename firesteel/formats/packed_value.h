#pragma once

// A Value as bytes, for the trip to another process of the same program.

#include <ATen/core/Tensor.h>

#include "firesteel/core/value.h"

namespace firesteel::detail {

/// A CPU tensor of bytes: the JSON of state_codec.h, the tensors' types and shapes, and their data.
at::Tensor pack_value(const Value& value);

/// The value's tensors are on the CPU, and share the memory of `bytes`, which may end in padding.
Value unpack_value(const at::Tensor& bytes);

}  // namespace firesteel::detail
