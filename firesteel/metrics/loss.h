#pragma once

#include <functional>

#include "firesteel/metrics/metric.h"
#include "firesteel/metrics/model_loss.h"

namespace firesteel {

struct LossOptions {
  /// How much a batch counts, as a number or a tensor: its tokens, say. By default, what one of
  /// LibTorch's losses divides by, and for any other loss `y.size(0)`.
  std::function<Value(const MetricInput&)> count;
};

/// The loss that all batches would have as one. `loss` returns a batch's mean, or is one of
/// LibTorch's losses with a sum.
class FIRESTEEL_API Loss : public Metric {
 public:
  using Function = std::function<at::Tensor(const at::Tensor& y_pred, const at::Tensor& y)>;

  explicit Loss(Function loss, LossOptions options = {});
  /// The loss that the model computes itself, on a supervised trainer or evaluator. That of a
  /// language model is then the mean over all counted tokens.
  explicit Loss(const ModelLoss& loss, LossOptions options = {});
};

}  // namespace firesteel
