#pragma once

// Batch norm and group norm as formulas, for tensors of batch, channel and any further axes, in any
// order in memory.

#include "firesteel/backends/cpu/fusion/sketch.h"

namespace firesteel::detail::cpu {

/// The weight, the bias, the running statistics and each gradient may be undefined.
struct NormTensors {
  at::Tensor in;
  at::Tensor weight;
  double epsilon = 0;
  /// The forward pass writes these two, and the backward pass reads them.
  at::Tensor mean;
  at::Tensor inverse_deviation;

  // Of batch norm. It uses the running statistics if it is not training.
  bool is_training = true;
  at::Tensor running_mean;
  at::Tensor running_variance;
  double momentum = 0;

  int64_t groups = 1;  ///< Of group norm.

  at::Tensor bias;
  at::Tensor out;

  at::Tensor out_gradient;
  at::Tensor in_gradient;
  at::Tensor weight_gradient;
  at::Tensor bias_gradient;
};

using NormSketcher = Sketch (*)(const NormTensors&);

Sketch sketch_batch_norm(const NormTensors& norm);
Sketch sketch_batch_norm_backward(const NormTensors& norm);
Sketch sketch_group_norm(const NormTensors& norm);
Sketch sketch_group_norm_backward(const NormTensors& norm);

}  // namespace firesteel::detail::cpu
