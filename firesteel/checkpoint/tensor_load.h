#pragma once

#include "firesteel/checkpoint/module_state.h"

namespace firesteel::detail {

/// The copying of named tensors into others, checked whole before any of it is done.
class TensorLoad {
 public:
  /// A run that resumes must have the types that it had; weights may be converted.
  enum class Types : uint8_t { same, convertible };

  /// Throws if `state` has different values for targets that are tied.
  TensorLoad(const Dict& targets, const Dict& state, Types types);

  const LoadReport& report() const { return report_; }
  void apply() const;

 private:
  struct Copy {
    std::string name;
    at::Tensor target;
    at::Tensor source;
  };

  void detach_sources();

  std::vector<Copy> copies_;
  LoadReport report_;
};

/// `tensors` without their place in autograd. Those that were one tensor still are.
Dict detached(const Dict& tensors);

}  // namespace firesteel::detail
