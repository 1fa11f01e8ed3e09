#pragma once

#include "firesteel/metrics/classification_options.h"
#include "firesteel/metrics/metric.h"

namespace firesteel {

/// What a confusion matrix is divided by.
enum class Normalize : uint8_t {
  none,
  samples,    ///< Its total.
  recall,     ///< The sum of each row.
  precision,  ///< The sum of each column.
};

/// `[C, C]` int64 counts, with a row for each true class and a column for each predicted one.
class FIRESTEEL_API ConfusionMatrix : public Metric {
 public:
  explicit ConfusionMatrix(int64_t num_classes, Normalize normalize = Normalize::none,
                           const ClassificationOptions& options = {});
};

/// `[L, 2, 2]`: for each label, `[[true no, false yes], [false no, true yes]]`.
class FIRESTEEL_API MultiLabelConfusionMatrix : public Metric {
 public:
  explicit MultiLabelConfusionMatrix(int64_t num_classes, bool normalized = false,
                                     const ClassificationOptions& options = {});
};

// These share the counts of `cm`, however it is normalized. A class that is neither true nor
// predicted anywhere has the value 0, and stays out of a mean.

FIRESTEEL_API Metric cmAccuracy(const ConfusionMatrix& cm);
FIRESTEEL_API Metric cmPrecision(const ConfusionMatrix& cm, bool average = true);
FIRESTEEL_API Metric cmRecall(const ConfusionMatrix& cm, bool average = true);

/// Intersection over union, for each class but `ignore_index`.
FIRESTEEL_API Metric IoU(const ConfusionMatrix& cm, std::optional<int64_t> ignore_index = {});
/// The same as IoU.
FIRESTEEL_API Metric JaccardIndex(const ConfusionMatrix& cm,
                                  std::optional<int64_t> ignore_index = {});
/// The mean of IoU.
FIRESTEEL_API Metric mIoU(const ConfusionMatrix& cm, std::optional<int64_t> ignore_index = {});
/// 2 |true and predicted| / (|true| + |predicted|), for each class but `ignore_index`.
FIRESTEEL_API Metric DiceCoefficient(const ConfusionMatrix& cm,
                                     std::optional<int64_t> ignore_index = {});

/// The cost of confusing two classes, by their distance in the order of the classes that occur.
enum class KappaWeights : uint8_t { none, linear, quadratic };

/// 1 - disagreement / (the disagreement of chance). NaN if only one class occurs.
class FIRESTEEL_API CohenKappa : public Metric {
 public:
  explicit CohenKappa(KappaWeights weights = KappaWeights::none,
                      const ClassificationOptions& options = {});
};

}  // namespace firesteel
