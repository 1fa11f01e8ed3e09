#pragma once

#include <memory>
#include <vector>

#include "firesteel/handlers/schedulers/param.h"
#include "firesteel/handlers/subjects/score.h"

namespace firesteel {

struct PlateauOptions {
  /// By default the metric's own. A function's score is better if it is lower.
  std::optional<Goal> goal;
  double factor = 0.1;
  /// How many scores in a row may fail to improve before the next one lowers the rate.
  int64_t patience = 10;
  /// An improvement is larger than this: a share of the best score, unless `relative` is false.
  double threshold = 1e-4;
  bool relative = true;
  /// The scores that are passed over after the rate was lowered.
  int64_t cooldown = 0;
  double min_lr = 0;
  /// A smaller change of the rate is not made.
  double eps = 1e-8;
};

/// Multiplies the rate by `factor` when a score has stopped improving. NaN is no improvement.
/// A scheduler of the same value goes on from the lowered one. Copies share their state, which is
/// saved with that of `trainer`.
class FIRESTEEL_API ReduceLROnPlateauScheduler {
 public:
  ReduceLROnPlateauScheduler(EngineBase& trainer, const ScheduledParam& param, Score score,
                             const PlateauOptions& options = {});

  /// Scores `engine`, usually an evaluator, on each of these events.
  void attach(EngineBase& engine, const EventSet& on = events::completed) const;
  void operator()(const EngineBase& engine) const;

  /// The first group's value after each of `scores`, were they to come next. Nothing is changed.
  std::vector<double> simulate_values(const std::vector<double>& scores) const;

 private:
  struct PlateauWatch;
  std::shared_ptr<PlateauWatch> watch_;
};

}  // namespace firesteel
