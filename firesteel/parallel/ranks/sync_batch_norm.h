#pragma once

// Batch norm with the statistics of all ranks' samples. LibTorch's modules cannot be replaced in
// the model that holds them, so it is the operator that is, for the layers that are named here.

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

namespace firesteel::detail {

/// Marks a tensor of a synchronized model. A batch norm is known by its weight or its running mean.
void synchronize_batch_norm_of(const at::Tensor& tensor);

bool is_synchronized(const at::Tensor& tensor);
bool is_any_synchronized();

/// Whether this thread has run a synchronized layer whose backward pass is still to come. That pass
/// talks to the other ranks, so every rank must run it, and nothing else may be sent meanwhile.
bool backward_talks_to_ranks();

/// How many synchronized layers this thread has run. A node that runs one again in its backward
/// pass talks to the ranks too, and says so by holding the token.
int64_t synchronized_layers_run();
c10::IValue awaited_backward_token();

}  // namespace firesteel::detail
