#pragma once

#include "firesteel/backends/cpu/matmul.h"
#include "firesteel/backends/cpu/sequence/sequence_kernels.h"

namespace firesteel::detail::cpu {

/// Whether it is floats of batch, head, position and a contiguous last axis.
bool has_contiguous_rows(const at::Tensor& tensor);

/// As `product_of`, for attention with no mask and no dropout.
std::optional<Attention> attention_of(const at::Tensor& query, const at::Tensor& key,
                                      const at::Tensor& value, std::optional<double> scale,
                                      bool causal);

}  // namespace firesteel::detail::cpu
