#pragma once

// A ratio of 0 / 0 is 0. Unless the task is multilabel, a class that is neither true nor predicted
// anywhere stays out of a macro average. With no averaging given, a binary task has the value of
// class 1.

#include "firesteel/metrics/classification_options.h"
#include "firesteel/metrics/metric.h"

namespace firesteel {

/// hits / predicted. By default, one value for each class.
class FIRESTEEL_API Precision : public Metric {
 public:
  explicit Precision(std::optional<Averaging> average = {},
                     const ClassificationOptions& options = {});
};

/// hits / true. By default, one value for each class.
class FIRESTEEL_API Recall : public Metric {
 public:
  explicit Recall(std::optional<Averaging> average = {}, const ClassificationOptions& options = {});
};

/// (1 + beta^2) hits / (beta^2 true + predicted). By default, the macro average.
class FIRESTEEL_API Fbeta : public Metric {
 public:
  explicit Fbeta(double beta, std::optional<Averaging> average = {},
                 const ClassificationOptions& options = {});
};

struct ClassificationReportOptions {
  double beta = 1;
  /// The names of the classes. By default, their numbers.
  std::vector<std::string> labels;
};

/// A Dict with an entry for each class, for "macro avg" and for "weighted avg". Each holds
/// "precision", "recall", "f1-score" (named after beta) and "support".
class FIRESTEEL_API ClassificationReport : public Metric {
 public:
  explicit ClassificationReport(const ClassificationReportOptions& report = {},
                                const ClassificationOptions& options = {});
};

/// The correlation of the true and the predicted classes, or 0 if either is constant.
class FIRESTEEL_API MatthewsCorrCoef : public Metric {
 public:
  explicit MatthewsCorrCoef(const ClassificationOptions& options = {});
};

/// For each class, the share of the samples for which it is predicted.
class FIRESTEEL_API SelectionRate : public Metric {
 public:
  explicit SelectionRate(const ClassificationOptions& options = {});
};

}  // namespace firesteel
