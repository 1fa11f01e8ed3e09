#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

namespace firesteel::detail {

/// The parameters' gradients in lists of one device and type each, as `_foreach` kernels want them.
/// A sparse gradient is coalesced and stands as its values, so writing to the list changes it.
std::vector<std::vector<at::Tensor>> gradient_lists(at::TensorList parameters);

}  // namespace firesteel::detail
