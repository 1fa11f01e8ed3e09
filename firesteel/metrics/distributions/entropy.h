#pragma once

// These read logits of shape `[N, C, ...]`, and give nats. A mask is `[N, ...]`.

#include "firesteel/metrics/metric.h"

namespace firesteel {

/// The mean entropy of softmax(y_pred).
class FIRESTEEL_API Entropy : public Metric {
 public:
  Entropy();
};

/// The entropy of the mean of softmax(y_pred), less its mean entropy.
class FIRESTEEL_API MutualInformation : public Metric {
 public:
  MutualInformation();
};

/// The mean of KL(softmax(y) || softmax(y_pred)).
class FIRESTEEL_API KLDivergence : public Metric {
 public:
  KLDivergence();
};

/// The mean of (KL(p || m) + KL(q || m)) / 2, where m is the mean of the two softmaxes p and q.
class FIRESTEEL_API JSDivergence : public Metric {
 public:
  JSDivergence();
};

}  // namespace firesteel
