#pragma once

#include <ATen/core/Generator.h>

#include "firesteel/devices/replay.h"

namespace firesteel::detail::capture {

/// Takes back what a step did besides computing its outputs, so that it can be done again.
class Undo {
 public:
  /// Call these before the change.
  void save(const at::Tensor& tensor);
  void save(const at::Generator& generator);

  void restore() const;
  Effects effects() const;

 private:
  std::vector<std::pair<at::Tensor, at::Tensor>> tensors_;
  std::vector<std::pair<at::Generator, at::Tensor>> generators_;
};

}  // namespace firesteel::detail::capture
