#pragma once

#include <ATen/core/Tensor.h>
#include <torch/optim/optimizer.h>

#include <optional>
#include <vector>

#include "firesteel/core/value.h"

namespace firesteel {

namespace detail {
class GuardedStep;
}

struct GradScalerOptions {
  double init_scale = 65536;
  double growth_factor = 2;
  double backoff_factor = 0.5;
  /// The clean updates in a row after which the scale grows.
  int64_t growth_interval = 2000;
};

/// Scales the loss so that small fp16 gradients survive, and skips a step whose gradients overflow.
/// In each iteration: `scale` every loss, `step` every optimizer, then `update` once.
class FIRESTEEL_API GradScaler {
 public:
  using Optimizer = torch::optim::Optimizer;

  explicit GradScaler(GradScalerOptions options = {});

  at::Tensor scale(const at::Tensor& loss) const;
  /// Divides the optimizer's gradients by the scale. Call it to read or clip them before `step`.
  void unscale(Optimizer& optimizer);
  /// Whether the optimizer's gradients hold an infinity or a NaN. It unscales them if that is still
  /// to do, and the first call waits for the device.
  bool overflowed(Optimizer& optimizer);
  /// Steps unless the gradients overflowed. Returns whether it stepped.
  bool step(Optimizer& optimizer);
  /// Lowers the scale if any optimizer overflowed, and raises it after enough clean updates. Throws
  /// if it would fall below 1: then it is not the scale that makes the gradients overflow.
  void update();
  /// Forgets the `unscale` and `step` calls since the last `update`.
  void discard() { checks_.clear(); }

  double get_scale() const { return scale_; }

  Dict state_dict() const;
  void load_state_dict(const Dict& state);

 private:
  friend class detail::GuardedStep;

  struct FiniteCheck {
    const Optimizer* optimizer;
    at::Tensor found;  // Undefined if there were no gradients.
    std::optional<bool> overflowed;
    bool stepped = false;

    bool read();
  };

  FiniteCheck* find(const Optimizer& optimizer);
  /// What the next `update` makes of the scale.
  double scale_after(bool overflowed) const;

  GradScalerOptions options_;
  double scale_;
  int64_t clean_updates_ = 0;
  std::vector<FiniteCheck> checks_;
  at::Tensor next_scale_;  // Takes the place of `scale_` while the trainer runs ahead of `update`.
};

}  // namespace firesteel
