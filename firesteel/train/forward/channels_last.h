#pragma once

// The option `channels_last`. It concerns tensors of four dimensions, and no lazy device, whose
// compiler chooses layouts itself.

#include <ATen/core/Tensor.h>

#include <span>

namespace firesteel::detail {

/// Gives each parameter new memory, with its channels last, unless it has them so.
void store_channels_last(at::TensorList parameters);
/// Replaces each input by such a copy.
void copy_channels_last(std::span<at::Tensor> inputs);

}  // namespace firesteel::detail
