#pragma once

#include <torch/optim/optimizer.h>

#include <concepts>
#include <memory>
#include <utility>
#include <vector>

#include "firesteel/core/error.h"

namespace firesteel {

/// Any optimizer, as an argument. An lvalue is borrowed and must outlive whatever it is given to;
/// an rvalue or a smart pointer is owned.
class FIRESTEEL_API OptimizerRef {
 public:
  using Optimizer = torch::optim::Optimizer;

  OptimizerRef(Optimizer& optimizer) : optimizer_(std::shared_ptr<void>(), &optimizer) {}
  template <std::derived_from<Optimizer> T>
  OptimizerRef(T&& optimizer) : optimizer_(std::make_shared<T>(std::forward<T>(optimizer))) {}
  template <std::derived_from<Optimizer> T>
  OptimizerRef(std::shared_ptr<T> optimizer) : optimizer_(std::move(optimizer)) {
    if (!optimizer_) detail::fail("OptimizerRef", "expected an optimizer, got a null pointer");
  }
  template <std::derived_from<Optimizer> T>
  OptimizerRef(std::unique_ptr<T>&& optimizer)
      : OptimizerRef(std::shared_ptr<T>(std::move(optimizer))) {}

  Optimizer& operator*() const { return *optimizer_; }
  Optimizer* operator->() const { return optimizer_.get(); }

 private:
  std::shared_ptr<Optimizer> optimizer_;
};

/// The parameters of all of the optimizer's groups. One that is listed twice comes once.
FIRESTEEL_API std::vector<at::Tensor> parameters_of(const torch::optim::Optimizer& optimizer);

}  // namespace firesteel
