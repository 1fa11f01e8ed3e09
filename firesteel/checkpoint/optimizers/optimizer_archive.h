#pragma once

// The state of an optimizer that overrides LibTorch's `save` and `load`, as plain values. The
// archive exists only in memory, so a checkpoint holds no TorchScript.

#include <torch/optim/optimizer.h>

#include "firesteel/core/value.h"

namespace firesteel::detail {

/// What the optimizer's `save` writes. Null if that is nothing, or only the fields of one of
/// LibTorch's own optimizers, which OptimizerFields saves.
Value save_through_archive(const torch::optim::Optimizer& optimizer, bool has_stock_options);

void load_through_archive(torch::optim::Optimizer& optimizer, const Dict& saved);

}  // namespace firesteel::detail
