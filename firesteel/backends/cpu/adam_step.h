#pragma once

// ATen's `_fused_adam_` and `_fused_adamw_` on Firesteel's kernel, for a step and for its replay.

#include <ATen/core/Tensor.h>

#include <span>

#include "firesteel/backends/cpu/kernels.h"

namespace firesteel::detail::cpu {

/// The operators' lists of tensors.
struct AdamTensors {
  at::TensorList parameters;
  at::TensorList gradients;
  at::TensorList means;
  at::TensorList squares;
  at::TensorList steps;

  /// Whether they are float32 on the CPU, each laid out as its parameter is, and all at one step.
  bool suit_kernel() const;
};

struct AdamRates {
  double step;  ///< Counted from 1.
  double lr;
  double beta1;
  double beta2;
  double weight_decay;
  double eps;
  bool is_decoupled;  ///< True for AdamW.
};

/// Steps `parameters`, of which the caller has set the sizes and the pointers.
void run_adam(std::span<AdamParameter> parameters, const AdamRates& rates);

}  // namespace firesteel::detail::cpu
