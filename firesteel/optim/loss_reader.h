#pragma once

#include <c10/util/FunctionRef.h>

#include <optional>

#include "firesteel/core/api.h"
#include "firesteel/optim/count.h"

namespace firesteel::detail {

/// Calls a loss function and watches which of LibTorch's loss operators it runs, to learn how many
/// terms the result is the mean of. That works for a lambda around such a loss as for its module.
class FIRESTEEL_API LossReader {
 public:
  struct Reading {
    at::Tensor loss;
    /// Empty if it was not asked for, or the loss is not a known one.
    std::optional<Count> count;
    /// Whether the loss was called once before, to find that it broadcasts. No later read does so.
    bool is_second_call = false;
  };

  /// `loss` reads `y_pred` and `y`, which are null unless each is a single tensor. If it would
  /// broadcast a column against a vector, `y` is given the shape of `y_pred`.
  Reading read(c10::function_ref<at::Tensor()> loss, const at::Tensor* y_pred, at::Tensor* y,
               bool wants_count);

 private:
  std::optional<bool> broadcasts_;  // Empty until such a batch has shown it.
};

}  // namespace firesteel::detail
