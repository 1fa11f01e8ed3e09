#pragma once

#include <memory>
#include <optional>

#include "firesteel/handlers/subjects/score.h"

namespace firesteel {

struct EarlyStoppingOptions {
  /// How many scores in a row may fail to improve. At least 1.
  int64_t patience = 0;
  /// By default the metric's own. A function's score is better if it is higher.
  std::optional<Goal> goal;
  /// An improvement is larger than this.
  double min_delta = 0;
  /// Makes `min_delta` a share of the best score.
  bool relative = false;
  /// If true, the score to beat changes only on an improvement, so gains below `min_delta` can add
  /// up to one. If false, each such gain raises the score to beat.
  bool cumulative_delta = false;
};

/// Terminates `trainer` once a score has stopped improving. NaN is no improvement. Copies share
/// their state, which is saved with the trainer's and starts anew with each new run of it.
class FIRESTEEL_API EarlyStopping {
 public:
  EarlyStopping(EngineBase& trainer, Score score, const EarlyStoppingOptions& options);

  /// Scores `engine`, usually an evaluator, on each of these events.
  void attach(EngineBase& engine, const EventSet& on = events::completed) const;
  void operator()(const EngineBase& engine) const;

  std::optional<double> best_score() const;
  /// The scores since the last improvement.
  int64_t counter() const;
  void reset() const;

 private:
  struct Patience;
  std::shared_ptr<Patience> watch_;
};

}  // namespace firesteel
