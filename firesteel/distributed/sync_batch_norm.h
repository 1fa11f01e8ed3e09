#pragma once

// Batch norm with the statistics of all ranks' samples. LibTorch's modules cannot be replaced in
// the model that holds them, so it is the operator that is, for the layers that are named here.

#include <ATen/core/Tensor.h>

namespace firesteel::detail {

/// Synchronizes the batch norm that has `tensor` as its weight or its running mean.
void synchronize_batch_norm_of(const at::Tensor& tensor);

/// Whether any layer is synchronized. Forward and backward passes then talk to the other ranks, so
/// every rank must run both, and they cannot be recorded and replayed.
bool has_sync_batch_norm();

/// Says how many samples a gradient of 1 stands for in the backward passes to come, which lets
/// batch norm add up the ranks' gradients. Returns the earlier setting. A negative one, which is
/// the default, means the weight of the current batch.
double exchange_gradient_unit(double unit);

}  // namespace firesteel::detail
