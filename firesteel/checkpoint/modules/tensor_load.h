#pragma once

#include "firesteel/checkpoint/modules/module_state.h"

namespace firesteel::detail {

/// Copies named tensors into others in two stages, so that a failed load changes nothing: the
/// constructor checks everything, and `apply` copies.
class TensorLoad {
 public:
  /// A run that resumes must have the types that it had; weights may be converted.
  enum class Types : uint8_t { same, convertible };

  /// Throws if `state` has different values for targets that are tied, or a number that its
  /// target's type cannot hold.
  TensorLoad(const Dict& targets, const Dict& state, Types types);

  const LoadReport& report() const { return report_; }
  bool fills_nothing() const { return fills_nothing_; }
  void apply() const;

 private:
  struct PendingCopy {
    std::string name;
    at::Tensor target;
    at::Tensor source;
  };

  void detach_sources();

  std::vector<PendingCopy> copies_;
  LoadReport report_;
  bool fills_nothing_ = true;
};

/// Whether this is batch norm's count of batches, which weights need not have: PyTorch before 0.4.1
/// and many converters write none.
inline bool is_batch_count(std::string_view name) {
  return name == "num_batches_tracked" || name.ends_with(".num_batches_tracked");
}

/// `tensors`, detached from autograd. Names that shared one tensor still share one.
Dict detached(const Dict& tensors);

}  // namespace firesteel::detail
