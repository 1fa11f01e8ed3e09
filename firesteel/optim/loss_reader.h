#pragma once

#include <c10/util/FunctionRef.h>

#include <optional>

#include "firesteel/core/api.h"
#include "firesteel/optim/count.h"

namespace firesteel::detail {

/// Calls a loss, and learns from LibTorch's operators what it divides by. So a lambda around one of
/// LibTorch's losses is known as well as its module is.
class FIRESTEEL_API LossReader {
 public:
  struct Reading {
    at::Tensor loss;
    /// Empty if it was not asked for, or the loss is not a known one.
    std::optional<Count> count;
  };

  /// `loss` reads `y_pred` and `y`, which are null unless each is a single tensor. If it would
  /// broadcast a column against a vector, `y` is given the shape of `y_pred`.
  Reading read(c10::function_ref<at::Tensor()> loss, const at::Tensor* y_pred, at::Tensor* y,
               bool wants_count);

 private:
  std::optional<bool> broadcasts_;  // Empty until such a batch has shown it.
};

}  // namespace firesteel::detail
