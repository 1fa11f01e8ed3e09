#pragma once

#include <ATen/core/Tensor.h>

#include "firesteel/core/value.h"

namespace firesteel::detail {

/// Whether two tensors, on any devices, have the same type, shape and bytes.
bool same_values(const at::Tensor& a, const at::Tensor& b);

/// The same for values of any kind. NaN equals NaN.
bool same_values(const Value& a, const Value& b);

/// Whether both have the same keys, in the same order.
bool same_keys(const Dict& a, const Dict& b);

}  // namespace firesteel::detail
