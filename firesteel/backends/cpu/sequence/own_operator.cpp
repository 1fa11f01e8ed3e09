#include "firesteel/backends/cpu/sequence/own_operator.h"

#include <ATen/TensorSubclassLikeUtils.h>
#include <torch/csrc/autograd/autograd.h>

#include "firesteel/backends/cpu/kernels.h"

namespace firesteel::detail::cpu {

bool may_replace_layers() {
  return TunedScope::active() && kernels() != nullptr &&
         c10::impl::tls_is_dispatch_key_excluded(c10::DispatchKey::AutocastCPU);
}

bool is_ordinary(const at::Tensor& tensor) {
  return tensor.defined() && tensor.is_cpu() && tensor.layout() == at::kStrided &&
         !tensor.is_nested() && !at::isTensorSubclassLike(tensor) && !tensor._fw_grad(0).defined();
}

std::vector<at::Tensor> differentiable_gradients(std::vector<at::Tensor> inputs,
                                                 at::TensorList out_gradients,
                                                 TensorFormula formula) {
  const auto is_wanted = [](const at::Tensor& it) { return it.defined() && it.requires_grad(); };
  std::vector<at::Tensor> wanted;
  for (at::Tensor& input : inputs) {
    // An alias keeps apart the gradients of a tensor that is given twice.
    if (is_wanted(input)) wanted.push_back(input = input.alias());
  }
  const std::vector<at::Tensor> outputs = formula(inputs);
  std::vector<at::Tensor> roots;
  std::vector<at::Tensor> seeds;
  for (size_t i = 0; i < out_gradients.size(); ++i) {
    if (!out_gradients[i].defined()) continue;
    roots.push_back(outputs[i]);
    seeds.push_back(out_gradients[i]);
  }
  const std::vector<at::Tensor> found = torch::autograd::grad(
      roots, wanted, seeds, /*retain_graph=*/true, /*create_graph=*/true, /*allow_unused=*/true);
  auto next = found.begin();
  for (at::Tensor& input : inputs) input = is_wanted(input) ? *next++ : at::Tensor();
  return inputs;
}

}  // namespace firesteel::detail::cpu
