#pragma once

#include "firesteel/backends/cpu/matmul.h"
#include "firesteel/backends/cpu/sequence/sequence_kernels.h"

namespace firesteel::detail::cpu {

enum class SoftmaxKind : uint8_t { plain, safe, logarithm };

/// For a contiguous copy of `in`, with no pointer set. Empty if the kernel cannot take it.
std::optional<Softmax> softmax_of(const at::Tensor& in, int64_t axis, SoftmaxKind kind);

}  // namespace firesteel::detail::cpu
