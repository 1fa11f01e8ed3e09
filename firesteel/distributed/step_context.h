#pragma once

#include <ATen/core/ivalue.h>

namespace firesteel::detail {

/// Each synchronized batch norm that a thread runs holds a reference to the thread's one of these,
/// until its backward pass. So a second reference means that such a pass is still to come.
struct AwaitedBackward : torch::CustomClassHolder {
  int64_t layers_run = 0;
};

/// What autograd's hooks and the batch norm operator must know of the step that runs them. LibTorch
/// calls them with no argument of ours, so each thread has one of these.
struct StepContext {
  /// As `distributed::batch_weight` gives it.
  double batch_weight = 1;
  /// The samples that a gradient of 1 stands for in this backward pass, by which batch norm adds up
  /// the ranks' gradients. If negative, `batch_weight`.
  double gradient_unit = -1;
  /// The loss of this backward pass is a mean of nothing, so a NaN in its gradient stands for 0.
  bool has_empty_loss = false;
  /// The caller reduces the gradients of this backward pass, so `auto_model` leaves them alone.
  bool is_reduced = false;
  /// `export_model` is tracing, and no backward pass will follow.
  bool is_exporting = false;
  /// The `LocalScope`s that are open.
  int local_scopes = 0;

  static const StepContext& current();
  /// Under a launcher, this also keeps the thread's backward passes on the thread, where their
  /// hooks see the context.
  static StepContext& to_change();
  /// This thread's. It is not a member, so that reading the context needs no constructor to run.
  static const c10::intrusive_ptr<AwaitedBackward>& awaited_backward();
};

/// Gives a member of this thread's context a value for as long as it lives.
template <class T>
class ContextScope {
 public:
  ContextScope(T StepContext::* member, T value)
      : place_(StepContext::to_change().*member), outer_(place_) {
    place_ = value;
  }
  ~ContextScope() { place_ = outer_; }
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;

 private:
  T& place_;
  T outer_;
};

}  // namespace firesteel::detail
