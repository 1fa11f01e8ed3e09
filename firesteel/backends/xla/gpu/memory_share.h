#pragma once

#include <cstdint>

namespace firesteel::detail {

/// The share of a GPU with `memory_bytes` that XLA may fill with tensors. It is
/// XLA_CLIENT_MEM_FRACTION, or else all but what CUDA's own libraries need. The runtime and
/// `firesteel plan` both ask here, so a plan's limit is the run's.
double gpu_memory_share(int64_t memory_bytes);

}  // namespace firesteel::detail
