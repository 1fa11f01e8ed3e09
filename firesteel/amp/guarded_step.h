#pragma once

#include <functional>

#include "firesteel/amp/grad_scaler.h"
#include "firesteel/optim/fused_update.h"

namespace firesteel::detail {

/// An optimizer's step that the device skips by itself if the gradients have overflowed. So it is
/// launched before the host knows. Until `finish`, it counts as taken.
class GuardedStep {
 public:
  /// Unscales the gradients if that is still to do. Returns null, and takes no step, if the
  /// optimizer's kernels cannot skip a step, or the host gains nothing by it on that device.
  static std::shared_ptr<GuardedStep> launch(GradScaler& scaler,
                                             torch::optim::Optimizer& optimizer);

  /// Lets the scaler scale further losses before `finish`, by the scale that `update` will choose.
  void scale_ahead() const;
  /// Waits until the gradients have been checked, and not for the step. Returns whether it is
  /// taken.
  bool finish();

  /// The scale of `scale_ahead`, on the device. Undefined if the scaler's own holds.
  static const at::Tensor& scale_ahead_of(const GradScaler& scaler) { return scaler.next_scale_; }

 private:
  GuardedStep(GradScaler& scaler, const torch::optim::Optimizer& optimizer, FusedUpdate update,
              std::function<at::Tensor()> read_flag)
      : scaler_(scaler),
        optimizer_(optimizer),
        update_(std::move(update)),
        read_flag_(std::move(read_flag)) {}

  GradScaler& scaler_;
  const torch::optim::Optimizer& optimizer_;
  FusedUpdate update_;
  std::function<at::Tensor()> read_flag_;
};

}  // namespace firesteel::detail
