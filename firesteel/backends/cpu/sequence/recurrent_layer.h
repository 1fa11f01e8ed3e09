#pragma once

#include <ATen/core/Tensor.h>

#include "firesteel/backends/cpu/sequence/sequence_kernels.h"

namespace firesteel::detail::cpu {

/// One direction of one recurrent layer. The cell and the biases may be undefined.
struct RecurrentLayer {
  CellKind kind;
  bool reverse;
  at::Tensor hidden;  ///< The first state, with `cell`.
  at::Tensor cell;
  at::Tensor input_weight;
  at::Tensor hidden_weight;
  at::Tensor input_bias;
  at::Tensor hidden_bias;
};

/// The hidden state after each step, and an LSTM's last cell. Both are differentiable. `input` has
/// time first, and the caller has checked all sizes.
std::pair<at::Tensor, at::Tensor> run_layer(const RecurrentLayer& layer, const at::Tensor& input);

}  // namespace firesteel::detail::cpu
