#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "firesteel/core/value.h"

namespace firesteel {

class GradScaler;

/// The batch of an engine that runs with no data, and the output of a step that returns nothing.
struct Nothing {};

/// Seconds spent running. The time between the steps of an outside loop does not count.
struct Times {
  double epoch = 0;  ///< In the current epoch; updated at `epoch_completed`.
  double run = 0;    ///< In the whole run; updated at `epoch_completed` and `completed`.
};

/// The part of an engine's state that does not depend on its types.
struct StateBase {
  int64_t iteration = 0;  ///< Starts at 1, and runs on across epochs.
  int64_t epoch = 0;      ///< Starts at 1.
  int64_t iteration_in_epoch = 0;
  std::optional<int64_t> epoch_length;  ///< Unknown during the first pass over unsized data.
  std::optional<int64_t> max_epochs;
  std::optional<int64_t> max_iters;
  int64_t optimizer_steps = 0;
  int64_t skipped_steps = 0;
  /// True if only other ranks have a batch in this iteration. The step then runs on an earlier
  /// batch, which metrics and gradients ignore. See `EngineBase::share_with_ranks`.
  bool stand_in = false;
  /// The weight of this rank's batch when the ranks' gradients are averaged: its number of samples
  /// if a loader split the batch, 0 for a stand-in, and otherwise 1.
  double batch_weight = 1;
  /// The last supervised step had several predictions or targets, and its output has only the
  /// first.
  bool has_several_heads = false;
  Dict metrics;
  Times times;
  /// The scaler that a trainer made for itself, and otherwise null.
  std::shared_ptr<GradScaler> scaler;
};

template <class Batch, class Output>
struct State : StateBase {
  Batch batch{};
  Output output{};
};

struct RunOptions {
  /// 1 by default. Give at most one of this, `max_iters` and `more_epochs`.
  std::optional<int64_t> max_epochs;
  std::optional<int64_t> max_iters;
  /// By default the data's size, or the length of its first pass.
  std::optional<int64_t> epoch_length;
  /// Starts from iteration 0 even if an earlier run could go on, and starts the handlers anew.
  bool restart = false;
  /// Trains for this many further epochs, on data that may be new. Counters, schedules, logs and
  /// checkpoints continue. If the last such run was stopped early, this call finishes that one.
  std::optional<int64_t> more_epochs;
};

}  // namespace firesteel
