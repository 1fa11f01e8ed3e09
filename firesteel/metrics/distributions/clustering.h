#pragma once

// `y_pred` holds features, `[N, ...]`, and `y` the cluster of each sample, `[N]`. These keep all
// samples until `reset`, and need from 2 to N - 1 clusters.

#include "firesteel/metrics/metric.h"

namespace firesteel {

enum class Distance : uint8_t { euclidean, manhattan, cosine };

/// The mean of (b - a) / max(a, b), where a is a sample's mean distance to the others of its
/// cluster, and b that to the nearest other cluster. A sample alone in its cluster counts as 0.
class FIRESTEEL_API SilhouetteScore : public Metric {
 public:
  explicit SilhouetteScore(Distance distance = Distance::euclidean);
};

/// The mean over the clusters of the worst ratio of two clusters' radii to their distance.
class FIRESTEEL_API DaviesBouldinScore : public Metric {
 public:
  DaviesBouldinScore();
};

/// The variance between the clusters over that within them.
class FIRESTEEL_API CalinskiHarabaszScore : public Metric {
 public:
  CalinskiHarabaszScore();
};

}  // namespace firesteel
