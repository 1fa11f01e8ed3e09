#pragma once

// Metrics of the order of the scores, which they keep until `reset`. Each class is ranked against
// the rest. Multiclass scores are ranked by their softmax if `.logits` is set or any lies outside
// [0, 1]; all others as they are. Equal scores share one threshold.

#include "firesteel/metrics/classification_options.h"
#include "firesteel/metrics/metric.h"

namespace firesteel {

/// The area under the ROC curve; NaN for a class that is always or never true. Two tensors of one
/// shape `[N, L]` are multilabel.
class FIRESTEEL_API ROC_AUC : public Metric {
 public:
  explicit ROC_AUC(Averaging average = Averaging::macro, const ClassificationOptions& options = {});
};

/// The sum of precision times the gain in recall; 0 for a class that is never true. Two tensors of
/// one shape `[N, L]` are multilabel.
class FIRESTEEL_API AveragePrecision : public Metric {
 public:
  explicit AveragePrecision(Averaging average = Averaging::macro,
                            const ClassificationOptions& options = {});
};

struct MeanAveragePrecisionOptions {
  /// The recalls at which precision is read. By default, all that occur.
  std::vector<double> rec_thresholds;
  Averaging class_mean = Averaging::macro;
};

/// As AveragePrecision, at recalls of your choice.
class FIRESTEEL_API MeanAveragePrecision : public Metric {
 public:
  explicit MeanAveragePrecision(MeanAveragePrecisionOptions precision = {},
                                const ClassificationOptions& options = {});
};

/// For two classes, the list `{false positive rates, true positive rates, thresholds}`.
class FIRESTEEL_API RocCurve : public Metric {
 public:
  explicit RocCurve(const ClassificationOptions& options = {});
};

/// For two classes, the list `{precisions, recalls, thresholds}`. The last point, a precision of 1
/// at a recall of 0, has no threshold.
class FIRESTEEL_API PrecisionRecallCurve : public Metric {
 public:
  explicit PrecisionRecallCurve(const ClassificationOptions& options = {});
};

}  // namespace firesteel
