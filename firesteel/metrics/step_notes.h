#pragma once

#include <string>
#include <vector>

#include "firesteel/optim/count.h"

namespace firesteel::detail {

/// What a supervised step tells its engine's metrics beside its output. Get it with `part_of`.
struct StepNotes {
  struct OwnLoss {
    std::string name;
    at::Tensor value;
    Count count;
  };

  /// The outputs of the model that are one number.
  std::vector<OwnLoss> losses;
  /// The `y` that the next two describe.
  at::Tensor y;
  /// Whether `y` is what the model's loss was given, with -100 for a label that it ignored.
  bool is_as_scored = false;
  /// Token ids that the model was given. If `y` repeats them, its labels still need shifting.
  at::Tensor token_ids;

  /// Set by the metrics: whether one reads `y_pred`, and whether one reads `losses`.
  bool wants_prediction = false;
  bool wants_losses = false;
};

}  // namespace firesteel::detail
