#pragma once

#include <map>
#include <optional>
#include <string>

#include "firesteel/core/value.h"

namespace firesteel::detail {

bool has_nan(const at::Tensor& tensor);

/// Keeps a diverged state out of checkpoints. It looks for a NaN in a module, an optimizer or a
/// saved tensor, and for an infinite parameter. Accumulated gradients count too, unless a loss
/// scaler would skip their step.
class DivergenceCheck {
 public:
  /// Call it before training: the non-finite values that `state` holds already, such as the minus
  /// infinity of a mask, are then not reported.
  void allow(const Dict& state);

  /// The path, as in "tracked/model/parameters/weight", of a tensor that has more such values than
  /// `allow` saw. Empty if there is none.
  std::optional<std::string> find(const Dict& state) const;

 private:
  std::map<std::string, int64_t> allowed_;
};

}  // namespace firesteel::detail
