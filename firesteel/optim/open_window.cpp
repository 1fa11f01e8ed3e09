#include "firesteel/optim/open_window.h"

#include <algorithm>
#include <unordered_set>

#include "firesteel/core/thread_state.h"
#include "firesteel/optim/ties.h"

namespace firesteel::detail {

std::shared_ptr<OpenWindow> OpenWindow::open(std::vector<at::Tensor> parameters) {
  auto window = std::make_shared<OpenWindow>();
  window->parameters_ = std::move(parameters);
  auto& open_windows = thread_work().open_windows;
  std::erase_if(open_windows, [](const auto& weak) { return weak.expired(); });
  open_windows.push_back(window);
  return window;
}

bool OpenWindow::any_besides(const OpenWindow* self) {
  return std::ranges::any_of(thread_work().open_windows, [self](const auto& weak) {
    const auto window = weak.lock();
    return window && window.get() != self && !window->is_spoiled_;
  });
}

bool OpenWindow::holds_any(const std::vector<at::Tensor>& parameters) {
  std::unordered_set<const void*> held;
  for (const auto& weak : thread_work().open_windows) {
    const auto window = weak.lock();
    if (!window || window->is_spoiled_) continue;
    for (const at::Tensor& parameter : window->parameters_)
      held.insert(parameter.unsafeGetTensorImpl());
  }
  return std::ranges::any_of(parameters, [&](const at::Tensor& parameter) {
    return held.contains(parameter.unsafeGetTensorImpl());
  });
}

std::vector<at::Tensor> OpenWindow::claim(const std::vector<at::Tensor>& own,
                                          const OpenWindow* self) {
  std::unordered_set<const void*> claimed;
  for (const at::Tensor& parameter : own) claimed.insert(parameter.unsafeGetTensorImpl());
  const auto is_claimed = [&](const at::Tensor& parameter) {
    return parameter.requires_grad() && claimed.contains(parameter.unsafeGetTensorImpl());
  };
  std::vector<at::Tensor> others;
  for (const auto& weak : thread_work().open_windows) {
    const auto window = weak.lock();
    if (!window || window.get() == self) continue;
    window->is_spoiled_ |= std::ranges::any_of(window->parameters_, is_claimed);
    if (!window->is_spoiled_)
      others.insert(others.end(), window->parameters_.begin(), window->parameters_.end());
  }
  return each_once(std::move(others));
}

}  // namespace firesteel::detail
