#pragma once

#include <ATen/core/Tensor.h>

namespace firesteel {

/// What the supervised trainer and evaluator put in `state.output`, and what metrics read by
/// default. All three are detached and stay on the device.
struct SupervisedOutput {
  at::Tensor loss;  ///< The batch's own loss, unscaled. Undefined for an evaluator.
  at::Tensor y_pred;
  at::Tensor y;
};

}  // namespace firesteel
