#pragma once

#include <ATen/core/Tensor.h>

#include "firesteel/core/api.h"

namespace firesteel {

/// The norm of all the gradients as one vector. It stays on the device.
FIRESTEEL_API at::Tensor grad_norm(at::TensorList parameters, double norm_type = 2);

/// Multiplies the gradients by min(1, max_norm / (norm + 1e-6)), and returns the norm from before.
/// Unlike LibTorch's `clip_grad_norm_`, it does not wait for the device.
FIRESTEEL_API at::Tensor clip_grad_norm(at::TensorList parameters, double max_norm,
                                        double norm_type = 2);

/// Clamps every element of the gradients to [-max_value, max_value].
FIRESTEEL_API void clip_grad_value(at::TensorList parameters, double max_value);

}  // namespace firesteel
