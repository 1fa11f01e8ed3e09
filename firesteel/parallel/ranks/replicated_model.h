#pragma once

// Parameters whose gradients every plain backward pass averages over the ranks.

#include <ATen/core/Tensor.h>

namespace firesteel::detail {

/// From now on, and for as long as they live. A GradientReducer that runs a pass itself takes over.
void average_gradients_of(at::TensorList parameters);

/// Whether that has been called for any of `parameters`.
bool has_averaged_gradients(at::TensorList parameters);

}  // namespace firesteel::detail
