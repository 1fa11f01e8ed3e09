#pragma once

// These read each sample's group from `MetricInput::groups`. Samples of a group that is not listed
// are left out, as is a group with no samples.

#include "firesteel/metrics/classification_options.h"
#include "firesteel/metrics/metric.h"

namespace firesteel {

/// A Dict from each group's number to the value of a clone of `base` on its samples. If `base`
/// takes no mask, picking those samples waits for the device.
class FIRESTEEL_API SubgroupMetric : public Metric {
 public:
  SubgroupMetric(const Metric& base, std::vector<int64_t> groups);
};

/// The highest value of `base` among the groups less the lowest. For a tensor, the largest such
/// gap.
class FIRESTEEL_API SubgroupDifference : public Metric {
 public:
  SubgroupDifference(const Metric& base, std::vector<int64_t> groups);
};

/// The SubgroupDifference of Accuracy.
class FIRESTEEL_API SubgroupAccuracyDifference : public Metric {
 public:
  explicit SubgroupAccuracyDifference(std::vector<int64_t> groups,
                                      const ClassificationOptions& options = {});
};

/// The SubgroupDifference of SelectionRate.
class FIRESTEEL_API DemographicParityDifference : public Metric {
 public:
  explicit DemographicParityDifference(std::vector<int64_t> groups,
                                       const ClassificationOptions& options = {});
};

}  // namespace firesteel
