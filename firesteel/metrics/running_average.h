#pragma once

#include "firesteel/metrics/metric.h"

namespace firesteel {

struct RunningAverageOptions {
  double alpha = 0.98;
};

/// `average = alpha * average + (1 - alpha) * value`, starting at the first value. A value that is
/// not finite is shown until the next update and counted, but stays out of the average.
class FIRESTEEL_API RunningAverage : public Metric {
 public:
  /// Averages the output's loss, or an output that is a number or a tensor.
  explicit RunningAverage(const RunningAverageOptions& options = {});
  /// Averages the values that a clone of `source` gives on each batch, or with
  /// `MetricUsage::running_epoch_wise` on each epoch. A batch with no sample counts as NaN.
  explicit RunningAverage(const Metric& source, const RunningAverageOptions& options = {});

  /// How many values were not finite. It waits for the device.
  int64_t non_finite_count() const;
};

}  // namespace firesteel
