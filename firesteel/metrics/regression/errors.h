#pragma once

// `y_pred` and `y` have one shape, `[N, ...]`.

#include <optional>

#include "firesteel/metrics/metric.h"

namespace firesteel {

struct ErrorOptions {
  /// By default the mean is over all elements. If false, a sample's elements are summed, as in
  /// Ignite.
  std::optional<bool> per_element;
};

/// mean |y - y_pred|
class FIRESTEEL_API MeanAbsoluteError : public Metric {
 public:
  explicit MeanAbsoluteError(const ErrorOptions& options = {});
};

/// mean (y - y_pred)^2
class FIRESTEEL_API MeanSquaredError : public Metric {
 public:
  explicit MeanSquaredError(const ErrorOptions& options = {});
};

/// The root of MeanSquaredError.
class FIRESTEEL_API RootMeanSquaredError : public Metric {
 public:
  explicit RootMeanSquaredError(const ErrorOptions& options = {});
};

/// The mean p-norm of `y_pred - y + eps`, over each sample's elements.
class FIRESTEEL_API MeanPairwiseDistance : public Metric {
 public:
  explicit MeanPairwiseDistance(double p = 2, double eps = 1e-6);
};

/// The mean cosine between a sample's `y_pred` and `y`. A norm counts as at least `eps`.
class FIRESTEEL_API CosineSimilarity : public Metric {
 public:
  explicit CosineSimilarity(double eps = 1e-8);
};

}  // namespace firesteel
