#pragma once

#include <optional>

#include "firesteel/handlers/schedulers/scheduler.h"

namespace firesteel {

struct CycleOptions {
  double start_value = 0;
  double end_value = 0;
  /// The events of the first cycle, at least 2.
  int64_t cycle_size = 0;
  /// After each cycle its size, its warm-up and its two values are multiplied by these.
  double cycle_mult = 1;
  double start_value_mult = 1;
  double end_value_mult = 1;
  /// The events after each cycle in which the value climbs back to the start.
  int64_t warmup_duration = 0;
  /// For LinearCyclicalScheduler: a saw in place of a triangle.
  bool monotonic = false;
};

/// Goes in a line from the start value to the end value in half a cycle, and back.
class FIRESTEEL_API LinearCyclicalScheduler : public ParamScheduler {
 public:
  LinearCyclicalScheduler(const ScheduledParam& param, const CycleOptions& options);
};

/// Goes along half a cosine from the start value toward the end value, and starts again.
class FIRESTEEL_API CosineAnnealingScheduler : public ParamScheduler {
 public:
  CosineAnnealingScheduler(const ScheduledParam& param, const CycleOptions& options);
};

enum class Anneal : uint8_t { cosine, linear };

struct OneCycleOptions {
  int64_t total_steps = 0;
  /// By default, each group's own learning rate.
  std::optional<double> max_lr;
  /// The share of the steps in which the rate rises.
  double pct_start = 0.3;
  Anneal anneal = Anneal::cosine;
  /// The first rate is `max_lr / div_factor`, and the last is that over `final_div_factor`.
  double div_factor = 25;
  double final_div_factor = 1e4;
  /// Moves the momentum against the rate.
  bool cycle_momentum = true;
  double base_momentum = 0.85;
  double max_momentum = 0.95;
  /// Falls back to the first rate as fast as it rose, and only then to the last.
  bool three_phase = false;
};

/// PyTorch's OneCycleLR. Past `total_steps` the last values stay.
class FIRESTEEL_API OneCycleScheduler : public ParamScheduler {
 public:
  OneCycleScheduler(torch::optim::Optimizer& optimizer, const OneCycleOptions& options);
  OneCycleScheduler(const std::shared_ptr<torch::optim::Optimizer>& optimizer,
                    const OneCycleOptions& options);
};

}  // namespace firesteel
