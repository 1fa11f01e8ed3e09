#pragma once

#include <string>

#include "firesteel/graph/watch/tensor_watch.h"

namespace firesteel::detail {

/// Looks for what a module does only in training mode.
class ModeWatch final : public TensorWatch {
 public:
  ModeWatch() : TensorWatch(keep_all) {}

  /// Stops watching. If it saw such a sign, it takes the writes back and returns the sign, as in
  /// "draws random masks in dropout". With `any_write`, a change of any tensor but `inputs` is one.
  std::string finish(at::TensorList inputs, bool any_write);

 private:
  void before(const OperatorCall& call) override;
  std::string sign_of_training(at::TensorList inputs, bool any_write) const;

  std::string dropout_;
};

}  // namespace firesteel::detail
