#pragma once

#include "firesteel/metrics/classification_options.h"
#include "firesteel/metrics/metric.h"

namespace firesteel {

/// The share of samples predicted rightly. A multilabel sample needs all its labels right.
class FIRESTEEL_API Accuracy : public Metric {
 public:
  explicit Accuracy(const ClassificationOptions& options = {});
};

/// The share of samples whose class is among the `k` highest scores. Of equal scores, the higher
/// class ranks first, as in scikit-learn.
class FIRESTEEL_API TopKCategoricalAccuracy : public Metric {
 public:
  explicit TopKCategoricalAccuracy(int64_t k = 5, const ClassificationOptions& options = {});
};

}  // namespace firesteel
