#pragma once

// `y_pred` and `y` are `[N]` or `[N, 1]`, with at least 2 samples in all. A correlation with a
// constant is NaN.

#include "firesteel/metrics/metric.h"

namespace firesteel {

/// cov(y_pred, y) / (std(y_pred) std(y))
class FIRESTEEL_API PearsonCorrelation : public Metric {
 public:
  PearsonCorrelation();
};

/// 1 - sum (y - y_pred)^2 / sum (y - mean y)^2. For a constant `y`, 1 if all is right and else 0.
class FIRESTEEL_API R2Score : public Metric {
 public:
  R2Score();
};

/// Pearson's correlation of the ranks, which ties share. It keeps all samples until `reset`.
class FIRESTEEL_API SpearmanRankCorrelation : public Metric {
 public:
  SpearmanRankCorrelation();
};

enum class KendallVariant : uint8_t { b, c };

/// Concordant less discordant pairs, scaled for ties. It keeps all samples until `reset`.
class FIRESTEEL_API KendallRankCorrelation : public Metric {
 public:
  explicit KendallRankCorrelation(KendallVariant variant = KendallVariant::b);
};

}  // namespace firesteel
