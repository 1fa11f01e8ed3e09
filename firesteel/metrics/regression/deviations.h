#pragma once

// Errors of one number for each sample: `y_pred`, written p, and `y` are `[N]` or `[N, 1]`. A ratio
// of 0 / 0 is 0.

#include "firesteel/metrics/metric.h"

namespace firesteel {

/// sum |y - p| / (|y| + |p|)
class FIRESTEEL_API CanberraMetric : public Metric {
 public:
  CanberraMetric();
};

/// mean 2 |y - p| / (|y| + |p|)
class FIRESTEEL_API FractionalAbsoluteError : public Metric {
 public:
  FractionalAbsoluteError();
};

/// mean 2 (y - p) / (y + p)
class FIRESTEEL_API FractionalBias : public Metric {
 public:
  FractionalBias();
};

/// exp mean log |y - p|
class FIRESTEEL_API GeometricMeanAbsoluteError : public Metric {
 public:
  GeometricMeanAbsoluteError();
};

/// sum |y - p|
class FIRESTEEL_API ManhattanDistance : public Metric {
 public:
  ManhattanDistance();
};

/// max |y - p|
class FIRESTEEL_API MaximumAbsoluteError : public Metric {
 public:
  MaximumAbsoluteError();
};

/// mean |y - p| / |y|. A `y` of 0 is an error.
class FIRESTEEL_API MeanAbsoluteRelativeError : public Metric {
 public:
  MeanAbsoluteRelativeError();
};

/// mean (y - p)
class FIRESTEEL_API MeanError : public Metric {
 public:
  MeanError();
};

/// mean (y - p) / y. A `y` of 0 is an error.
class FIRESTEEL_API MeanNormalizedBias : public Metric {
 public:
  MeanNormalizedBias();
};

/// sum |y - p| / max(y, p)
class FIRESTEEL_API WaveHedgesDistance : public Metric {
 public:
  WaveHedgesDistance();
};

// These keep all samples until `reset`.

/// exp mean log(|y - p| / |y - mean y|)
class FIRESTEEL_API GeometricMeanRelativeAbsoluteError : public Metric {
 public:
  GeometricMeanRelativeAbsoluteError();
};

/// median |y - p|
class FIRESTEEL_API MedianAbsoluteError : public Metric {
 public:
  MedianAbsoluteError();
};

/// 100 median |y - p| / |y|
class FIRESTEEL_API MedianAbsolutePercentageError : public Metric {
 public:
  MedianAbsolutePercentageError();
};

/// median |y - p| / |y - mean y|
class FIRESTEEL_API MedianRelativeAbsoluteError : public Metric {
 public:
  MedianRelativeAbsoluteError();
};

}  // namespace firesteel
