#pragma once

// cuDNN's recurrent layers take their dropout masks from a state of their own, which nothing can
// save or rewind. So on CUDA a stack with dropout runs one layer at a time, with LibTorch's dropout
// between them, as on the CPU. Resuming, activation checkpointing and capture then hold for it.

#include <ATen/core/dispatch/Dispatcher.h>

#include "firesteel/core/api.h"

namespace firesteel::detail::cuda {

/// A kernel for each form of `lstm`, `gru`, `rnn_tanh` and `rnn_relu`. It never passes a dropout
/// rate on to LibTorch's own.
FIRESTEEL_API void run_recurrent_layers(const c10::OperatorHandle& op, torch::jit::Stack* stack);

}  // namespace firesteel::detail::cuda
