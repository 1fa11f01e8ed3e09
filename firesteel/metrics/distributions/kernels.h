#pragma once

// Unbiased estimates with Gaussian kernels. Each is a mean over batches, so it depends on how the
// data is split, and batches that are too small for an estimate are passed over.

#include "firesteel/metrics/metric.h"

namespace firesteel {

/// How far apart the distributions of `y_pred` and `y` are. A batch needs 2 samples.
class FIRESTEEL_API MaximumMeanDiscrepancy : public Metric {
 public:
  /// `var` is the kernel's variance.
  explicit MaximumMeanDiscrepancy(double var = 1);
};

struct HSICOptions {
  /// The kernels' widths. By default, the root of the batch's median squared distance.
  std::optional<double> sigma_x;
  std::optional<double> sigma_y;
};

/// The Hilbert-Schmidt criterion of how much `y_pred` and `y` depend on each other. A batch needs 4
/// samples.
class FIRESTEEL_API HSIC : public Metric {
 public:
  explicit HSIC(const HSICOptions& options = {});
};

}  // namespace firesteel
