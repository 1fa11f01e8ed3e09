#pragma once

#include "firesteel/backends/cpu/matmul.h"
#include "firesteel/backends/cpu/sequence/sequence_kernels.h"

namespace firesteel::detail::cpu {

/// Whether it is floats of batch, head, position and a contiguous last axis.
bool has_contiguous_rows(const at::Tensor& tensor);

/// Whether it is floats of batch, head, position and width, of sizes that the kernels can attend
/// over. The mask may be undefined, and only its sizes count.
bool are_attention_sizes(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                         const at::Tensor& mask);

/// For tensors of such sizes. It has the strides of the mask, and nothing else of the tensors.
Attention attention_for(const at::Tensor& query, const at::Tensor& key, const at::Tensor& mask,
                        std::optional<double> scale, bool causal);

/// The same, for a call of LibTorch's fused attention. Empty if that is to do the work.
std::optional<Attention> attention_of(const at::Tensor& query, const at::Tensor& key,
                                      const at::Tensor& value, const at::Tensor& mask,
                                      std::optional<double> scale, bool causal);

Attention::Heads heads_of(const at::Tensor& tensor);

/// With the position before the head in memory, as LibTorch's kernel has it.
at::Tensor new_heads(at::IntArrayRef sizes);

/// Gives the task the memory of its inputs.
void point_at_inputs(Attention& task, const at::Tensor& query, const at::Tensor& key,
                     const at::Tensor& value, const at::Tensor& mask);

/// Runs the backward pass of a task that has what the forward pass read and wrote.
std::tuple<at::Tensor, at::Tensor, at::Tensor> attention_gradients(Attention task,
                                                                   const at::Tensor& gradient);

}  // namespace firesteel::detail::cpu
