#pragma once

#include <functional>

#include "firesteel/metrics/metric.h"

namespace firesteel {

struct LossOptions {
  /// A batch's weight, as a number or a tensor: its tokens, say. By default, `y.size(0)`.
  std::function<Value(const MetricInput&)> count;
};

/// The mean loss of a sample. `loss` returns a batch's mean.
class FIRESTEEL_API Loss : public Metric {
 public:
  using Function = std::function<at::Tensor(const at::Tensor& y_pred, const at::Tensor& y)>;

  explicit Loss(Function loss, LossOptions options = {});
};

}  // namespace firesteel
