#pragma once

#include <ATen/core/Tensor.h>

#include "firesteel/backends/cpu/sequence/sequence_kernels.h"

namespace firesteel::detail::cpu {

/// One direction of one recurrent layer. The cell and the biases may be undefined.
struct LayerDirection {
  CellKind kind;
  bool reverse;
  at::IntArrayRef sizes;  ///< How many rows of the input each step has, as in a packed sequence.
  at::Tensor input;
  at::Tensor hidden;  ///< The first state, with `cell`.
  at::Tensor cell;
  at::Tensor input_weight;
  at::Tensor hidden_weight;
  at::Tensor input_bias;
  at::Tensor hidden_bias;
};

/// The hidden state for each row of the input, the last one of each sample, and an LSTM's last
/// cell. All are differentiable. The caller has checked the sizes.
std::vector<at::Tensor> run_layer(const LayerDirection& layer);

}  // namespace firesteel::detail::cpu
