#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "firesteel/handlers/schedulers/scheduler.h"

namespace firesteel {

struct WarmupCosineOptions {
  /// All steps of the run, the warm-up included.
  int64_t total_steps = 0;
  int64_t warmup_steps = 0;
  /// By default, each group's own value.
  std::optional<double> peak_value;
  double end_value = 0;
};

/// Rises in a line to the peak, which step `warmup_steps` uses, and falls along half a cosine to
/// the end value, which then stays. The first step uses `peak / (warmup_steps + 1)`, so none is
/// wasted on a rate of 0.
class FIRESTEEL_API WarmupCosineScheduler : public ParamScheduler {
 public:
  WarmupCosineScheduler(const ScheduledParam& param, const WarmupCosineOptions& options);
};

/// Pairs of an event's index and its value, in order.
using Milestones = std::vector<std::pair<int64_t, double>>;

/// Lines between the milestones. Before the first and after the last, their values hold.
class FIRESTEEL_API PiecewiseLinear : public ParamScheduler {
 public:
  PiecewiseLinear(const ScheduledParam& param, Milestones milestones_values);
};

// In the options below, `initial_value` is by default each group's own value.

struct StepScheduleOptions {
  int64_t step_size = 0;
  double gamma = 0.1;
  std::optional<double> initial_value;
};

/// initial * gamma ^ floor(index / step_size)
class FIRESTEEL_API StepScheduler : public ParamScheduler {
 public:
  StepScheduler(const ScheduledParam& param, const StepScheduleOptions& options);
};

struct MultiStepScheduleOptions {
  std::vector<int64_t> milestones;
  double gamma = 0.1;
  std::optional<double> initial_value;
};

/// initial * gamma ^ (the milestones reached)
class FIRESTEEL_API MultiStepScheduler : public ParamScheduler {
 public:
  MultiStepScheduler(const ScheduledParam& param, const MultiStepScheduleOptions& options);
};

struct ExponentialOptions {
  double gamma = 1;
  std::optional<double> initial_value;
};

/// initial * gamma ^ index
class FIRESTEEL_API ExponentialScheduler : public ParamScheduler {
 public:
  ExponentialScheduler(const ScheduledParam& param, const ExponentialOptions& options);
};

struct PolynomialOptions {
  int64_t total_steps = 0;
  double power = 1;
  std::optional<double> initial_value;
  double end_value = 0;
};

/// end + (initial - end) * (1 - index / total_steps) ^ power, and then the end value.
class FIRESTEEL_API PolynomialScheduler : public ParamScheduler {
 public:
  PolynomialScheduler(const ScheduledParam& param, const PolynomialOptions& options);
};

}  // namespace firesteel
