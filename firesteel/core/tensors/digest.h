#pragma once

// 64-bit hashes, to compare values that are too large to keep or to send to another rank. Do not
// store them: they are not stable across builds, and are not cryptographic.

#include <ATen/core/Tensor.h>

#include "firesteel/core/value.h"

namespace firesteel::detail {

/// Equal for values that are the same, with tensors on any device.
uint64_t digest_of(const Value& value);

/// The sum of a digest of each sample, which is one row of each tensor. So the sum over some
/// batches depends on neither the order of their samples nor the sizes of the batches.
uint64_t digest_of_samples(at::TensorList batch);

}  // namespace firesteel::detail
