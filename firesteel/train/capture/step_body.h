#pragma once

#include "firesteel/optim/fused_update.h"
#include "firesteel/train/capture/model_watch.h"
#include "firesteel/train/forward/parts.h"
#include "firesteel/train/forward/settings.h"

namespace firesteel::detail::capture {

/// A training step as a function from tensors to tensors, which is what can be traced.
///
/// Its inputs are the batch's defined tensors, and then the loss scale if there is a scaler. Its
/// outputs are the loss, the parts of `y_pred`, the count's tensor, and a gradient for each of the
/// watch's leaves. It leaves the parameters' own gradients as they are.
struct StepBody {
  const TrainingSettings& settings;
  const OptimizerRef& optimizer;
  ModelWatch& watch;
  const Parts& batch;
  ForwardPass forward;
  bool has_scale;

  /// Runs the forward and the backward pass. `made` gets what the outputs do not hold. With
  /// `finds_leaves`, the watch adopts each other tensor that gets a gradient.
  std::vector<at::Tensor> run(at::TensorList inputs, Prediction& made, bool finds_leaves) const;

  /// The last of `outputs`, one for each leaf.
  at::TensorList gradients_in(at::TensorList outputs) const;
  /// Clips the gradients among `outputs` in place, and launches `update` on them, with `numbers`.
  void apply(const FusedUpdate& update, at::TensorList outputs, at::TensorList numbers = {}) const;
};

}  // namespace firesteel::detail::capture
