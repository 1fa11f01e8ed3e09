#pragma once

#include <utility>

#include "firesteel/engine/events.h"

namespace firesteel {

/// When an attached metric starts anew, reads the output, and writes to `state.metrics`.
struct MetricUsage {
  /// `started` counts only for a new run, not for one that goes on.
  EventSet reset = events::epoch_started;
  EventSet update = events::iteration_completed;
  EventSet publish = events::epoch_completed;

  /// Over each epoch.
  static MetricUsage epoch_wise() { return {}; }
  /// Over each batch alone.
  static MetricUsage batch_wise() {
    return {.reset = events::iteration_started, .publish = events::iteration_completed};
  }
  /// Over some batches of each epoch, as in `events::iteration_completed.every(10)`.
  static MetricUsage batch_filtered(EventSet batches) { return {.update = std::move(batches)}; }
  /// Over the run so far, after each batch.
  static MetricUsage running_batch_wise() {
    return {.reset = events::started, .publish = events::iteration_completed};
  }
  /// Over the epoch so far, after each batch.
  static MetricUsage single_epoch_running_batch_wise() {
    return {.publish = events::iteration_completed};
  }
  /// Over the run so far, with one update at the end of each epoch.
  static MetricUsage running_epoch_wise() {
    return {.reset = events::started, .update = events::epoch_completed};
  }
};

}  // namespace firesteel
