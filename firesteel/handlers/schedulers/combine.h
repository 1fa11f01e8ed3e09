#pragma once

#include <optional>
#include <vector>

#include "firesteel/handlers/schedulers/scheduler.h"

namespace firesteel {

/// Runs the schedulers in turn, each from its own beginning and for its duration. The last has no
/// duration and goes on for ever. Attach only this one.
class FIRESTEEL_API ConcatScheduler : public ParamScheduler {
 public:
  ConcatScheduler(const std::vector<ParamScheduler>& schedulers, std::vector<int64_t> durations);
};

/// Runs the schedulers side by side. Attach only this one.
class FIRESTEEL_API ParamGroupScheduler : public ParamScheduler {
 public:
  explicit ParamGroupScheduler(const std::vector<ParamScheduler>& schedulers);
};

struct WarmupOptions {
  double warmup_start_value = 0;
  /// The events of the warm-up, its first and last value included. At least 2.
  int64_t warmup_duration = 0;
  /// By default, the first value of the scheduler.
  std::optional<double> warmup_end_value;
};

/// Goes in a line from the start value to the end value, then follows `scheduler`. If that begins
/// with the end value, the value is not repeated. Only the first of the options that `scheduler`
/// drives is warmed up, in every group.
FIRESTEEL_API ParamScheduler create_lr_scheduler_with_warmup(const ParamScheduler& scheduler,
                                                             const WarmupOptions& options);

}  // namespace firesteel
