#pragma once

// Unless said otherwise, these read the output's loss, or an output that is a number or a tensor.
// A tensor of two or more dimensions is a batch of samples, and any other is one sample.

#include "firesteel/metrics/metric.h"

namespace firesteel {

/// The mean of the samples.
class FIRESTEEL_API Average : public Metric {
 public:
  Average();
};

/// exp(mean(log(sample)))
class FIRESTEEL_API GeometricAverage : public Metric {
 public:
  GeometricAverage();
};

/// The list `{accumulator, samples}`. The accumulator starts at 0, and merging adds accumulators.
class FIRESTEEL_API VariableAccumulation : public Metric {
 public:
  using Operation =
      std::function<at::Tensor(const at::Tensor& accumulator, const at::Tensor& value)>;

  explicit VariableAccumulation(Operation operation);
};

/// Keeps every `y_pred` and `y`, and gives `function` all of them at once, on the CPU.
class FIRESTEEL_API EpochMetric : public Metric {
 public:
  using Function = std::function<Value(const at::Tensor& y_pred, const at::Tensor& y)>;

  explicit EpochMetric(Function function);
};

/// Things per second, from `reset` to the last update. They are the rows of the output's `y`, or
/// else the output itself: a number of tokens, say. Merged shards count as having run side by side.
class FIRESTEEL_API Frequency : public Metric {
 public:
  Frequency();
};

}  // namespace firesteel
