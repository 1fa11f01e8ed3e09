#pragma once

#include <ATen/core/Tensor.h>

#include "firesteel/core/api.h"

namespace firesteel {

/// Seeds LibTorch's generators on every device. XLA tensors, and loaders that are made afterwards
/// with no seed of their own, draw from those.
FIRESTEEL_API void manual_seed(uint64_t seed);

/// Labels `[N, ...]` as uint8 zeros and ones `[N, num_classes, ...]`. A label that is out of range
/// is an error, which a device other than the CPU reports at a later read.
FIRESTEEL_API at::Tensor to_onehot(const at::Tensor& indices, int64_t num_classes);

}  // namespace firesteel
