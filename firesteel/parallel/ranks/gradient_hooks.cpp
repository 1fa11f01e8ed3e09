#include "firesteel/parallel/ranks/gradient_hooks.h"

#include <torch/csrc/autograd/engine.h>
#include <torch/csrc/autograd/function_hook.h>
#include <torch/csrc/autograd/variable.h>

#include <algorithm>

namespace firesteel::detail {
namespace {

using torch::autograd::PostAccumulateGradHook;

// A tensor has room for one such hook, so this one stands for many.
struct GradientListeners final : PostAccumulateGradHook {
  void operator()(const at::Tensor& parameter) override {
    if (earlier) (*earlier)(parameter);
    std::erase_if(listeners, [](const std::function<bool()>& listener) { return !listener(); });
  }

  std::unique_ptr<PostAccumulateGradHook> earlier;
  std::vector<std::function<bool()>> listeners;
};

}  // namespace

void on_gradient(const at::Tensor& parameter, std::function<bool()> listener) {
  torch::autograd::impl::materialize_autograd_meta(parameter);  // A frozen one may have none yet.
  std::unique_ptr<PostAccumulateGradHook>& hook =
      torch::autograd::impl::post_acc_grad_hooks(parameter);
  if (dynamic_cast<GradientListeners*>(hook.get()) == nullptr) {
    auto listeners = std::make_unique<GradientListeners>();
    listeners->earlier = std::move(hook);
    hook = std::move(listeners);
  }
  static_cast<GradientListeners&>(*hook).listeners.push_back(std::move(listener));
}

bool has_user_hooks(const at::Tensor& parameter) {
  const torch::autograd::AutogradMeta* const meta =
      torch::autograd::impl::get_autograd_meta(parameter);
  if (meta == nullptr) return false;
  // A hook that was removed leaves an empty function in the list.
  const auto is_set = [](const auto& hook) { return static_cast<bool>(hook); };
  if (meta->cpp_hooks_list_ ? std::ranges::any_of(*meta->cpp_hooks_list_, is_set)
                            : !meta->hooks_.empty()) {
    return true;
  }
  const PostAccumulateGradHook* const last = meta->post_acc_grad_hooks_.get();
  const auto* const own = dynamic_cast<const GradientListeners*>(last);
  if (own != nullptr ? own->earlier != nullptr : last != nullptr) return true;
  const auto sink = torch::autograd::impl::try_get_grad_accumulator(parameter);
  return sink && (!sink->pre_hooks().empty() || !sink->post_hooks().empty());
}

void after_backward(std::function<void()> action) {
  torch::autograd::Engine::get_default_engine().queue_callback(std::move(action));
}

}  // namespace firesteel::detail
