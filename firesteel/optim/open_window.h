#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <vector>

namespace firesteel::detail {

/// The parameters whose gradients an accumulator is still adding up. A gradient lives in its
/// tensor, where any backward pass would add to it, so the accumulators of a thread know of each
/// other's.
class OpenWindow {
 public:
  static std::shared_ptr<OpenWindow> open(std::vector<at::Tensor> parameters);

  /// The parameters of the open windows, except for `own`. A window that shares one of `own` is
  /// spoiled, since the caller is about to change its gradient.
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
