#pragma once

#include "firesteel/metrics/metric.h"

namespace firesteel {

/// From a batch of images to `[N, features]`. It is called with no gradients and in the mode that
/// it has, so put a module in evaluation mode. If it is empty, the batch holds the features.
using FeatureExtractor = std::function<at::Tensor(const at::Tensor& images)>;

/// The Fréchet distance between normal distributions fitted to the features of `y_pred` and `y`.
class FIRESTEEL_API FID : public Metric {
 public:
  explicit FID(FeatureExtractor feature_extractor = {});
};

/// exp(mean KL(p(class | image) || p(class))), where the features of `y_pred` are probabilities.
class FIRESTEEL_API InceptionScore : public Metric {
 public:
  explicit InceptionScore(FeatureExtractor feature_extractor = {});
};

}  // namespace firesteel
