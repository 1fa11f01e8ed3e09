#pragma once

#include <ATen/core/Tensor.h>
#include <torch/optim/optimizer.h>

#include <vector>

namespace firesteel::detail {

/// The parameters' gradients in lists of one device and type each, as `_foreach` kernels want them.
/// A sparse gradient is coalesced and stands as its values, so writing to the list changes it.
std::vector<std::vector<at::Tensor>> gradient_lists(at::TensorList parameters);

/// Call it after a forward pass that began with no gradients. If the pass itself has called
/// `backward`, as on a penalty, this takes those gradients from the optimizer's parameters and adds
/// to `loss` terms that have them. They are then weighted, scaled and shared as the loss's own are.
/// Only the result's gradient has a meaning, and not its value.
at::Tensor with_early_gradients(at::Tensor loss, const torch::optim::Optimizer& optimizer);

/// For as long as it lives, the parameters, which are distinct, have no gradients. Then they get
/// back those they had.
class GradientsSetAside {
 public:
  explicit GradientsSetAside(std::vector<at::Tensor> parameters)
      : parameters_(std::move(parameters)), gradients_(parameters_.size()) {
    swap();
  }
  ~GradientsSetAside() { swap(); }
  GradientsSetAside(const GradientsSetAside&) = delete;
  GradientsSetAside& operator=(const GradientsSetAside&) = delete;

 private:
  void swap() {
    for (size_t i = 0; i < parameters_.size(); ++i) {
      std::swap(parameters_[i].mutable_grad(), gradients_[i]);
    }
  }

  std::vector<at::Tensor> parameters_;
  std::vector<at::Tensor> gradients_;
};

}  // namespace firesteel::detail
