#pragma once

// The operators `firesteel::recur` and `firesteel::recur_backward`. Their tensors are described in
// `LayerDirection` and `Recurrence`.

#include "firesteel/backends/cpu/sequence/recurrent_layer.h"

namespace firesteel::detail::cpu {

/// What the forward pass keeps for the backward one.
struct RecurrentMemory {
  at::Tensor gates;
  at::Tensor inner;
  at::Tensor previous;
};

/// The results of `run_layer`, with no gradient.
std::pair<std::vector<at::Tensor>, RecurrentMemory> call_recur(const LayerDirection& layer);

struct RecurrentGradients {
  at::Tensor gates;
  at::Tensor hidden_gates;  ///< Undefined if it equals `gates`.
  at::Tensor hidden;
  at::Tensor cell;
};

/// There is a gradient for each result, which may be undefined.
RecurrentGradients call_recur_backward(const LayerDirection& layer, const RecurrentMemory& memory,
                                       at::TensorList gradients);

}  // namespace firesteel::detail::cpu
