#pragma once

#include <ATen/core/Tensor.h>

#include <functional>

namespace firesteel::detail {

/// Calls `listener` each time that a backward pass has added to the gradient of `parameter`, until
/// it returns false. It runs on a thread of autograd's, and the parameter owns it.
void on_gradient(const at::Tensor& parameter, std::function<bool()> listener);

/// Whether a backward pass calls a hook on `parameter` other than those listeners.
bool has_user_hooks(const at::Tensor& parameter);

/// From such a listener: calls `action` when the whole backward pass is done.
void after_backward(std::function<void()> action);

}  // namespace firesteel::detail
