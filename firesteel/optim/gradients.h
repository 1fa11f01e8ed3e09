#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

namespace firesteel::detail {

/// The parameters' gradients in lists of one device and type each, as `_foreach` kernels want them.
/// A sparse gradient is coalesced and stands as its values, so writing to the list changes it.
std::vector<std::vector<at::Tensor>> gradient_lists(at::TensorList parameters);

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
