#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <vector>

namespace firesteel::detail {

/// A window is the batches whose gradients make one optimizer step. This lists the parameters of a
/// window that is still being added up. Any backward pass adds to a parameter's `grad`, so the
/// accumulators of a thread use these lists to keep out of each other's gradients.
class OpenWindow {
 public:
  static std::shared_ptr<OpenWindow> open(std::vector<at::Tensor> parameters);

  /// Call it before a backward pass into `own`. Marks as spoiled each other window that shares a
  /// parameter with `own`, and returns the parameters of the remaining ones, whose gradients the
  /// caller must set aside. `self` is the caller's window, or null.
  static std::vector<at::Tensor> claim(const std::vector<at::Tensor>& own, const OpenWindow* self);
  static bool any_besides(const OpenWindow* self);
  /// Whether an open window has one of these, whose gradient is then partial and may be scaled.
  static bool holds_any(const std::vector<at::Tensor>& parameters);

  bool is_spoiled() const { return is_spoiled_; }

 private:
  std::vector<at::Tensor> parameters_;
  bool is_spoiled_ = false;
};

}  // namespace firesteel::detail
