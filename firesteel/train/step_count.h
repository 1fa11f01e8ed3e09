#pragma once

#include "firesteel/train/forward/options.h"

namespace firesteel {

/// The fields mean what they do in RunOptions and TrainerOptions.
struct RunLength {
  int64_t max_epochs = 1;
  /// The batches of an epoch, such as a loader's `size()`.
  int64_t epoch_length = 0;
  int64_t gradient_accumulation_steps = 1;
  Tail tail = Tail::flush;
};

/// The optimizer steps of a run that skips none: a scheduler's `total_steps`.
FIRESTEEL_API int64_t count_optimizer_steps(const RunLength& run);

}  // namespace firesteel
