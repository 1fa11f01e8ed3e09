#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>

#include <vector>

#include "firesteel/core/api.h"

namespace firesteel::detail::graph {

/// What a function changes besides its outputs.
struct Effects {
  std::vector<at::Tensor> changed;
  std::vector<at::Generator> generators;
};

/// Takes back the effects of a function, so that it can be run again.
class FIRESTEEL_API Undo {
 public:
  Undo() = default;
  /// Saves all of `effects`.
  explicit Undo(const Effects& effects);

  /// Call these before the change.
  void save(const at::Tensor& tensor);
  void save(const at::Generator& generator);

  void restore() const;
  const Effects& effects() const { return effects_; }

 private:
  Effects effects_;
  std::vector<at::Tensor> values_;  // One for each changed tensor.
  std::vector<at::Tensor> states_;  // One for each generator.
};

}  // namespace firesteel::detail::graph
