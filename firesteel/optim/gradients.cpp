#include "firesteel/optim/gradients.h"

#include <ATen/ops/real.h>

#include <algorithm>

#include "firesteel/optim/ties.h"

namespace firesteel::detail {

std::vector<std::vector<at::Tensor>> gradient_lists(at::TensorList parameters) {
  std::vector<std::vector<at::Tensor>> lists;
  for (const at::Tensor& parameter : each_once(parameters.vec())) {
    at::Tensor gradient = parameter.grad();
    if (!gradient.defined() || gradient.numel() == 0) continue;
    if (gradient.is_conj()) gradient = parameter.mutable_grad() = gradient.resolve_conj();
    if (gradient.is_sparse()) {
      parameter.mutable_grad() = gradient.coalesce();
      gradient = parameter.grad()._values();
    }
    const auto alike = std::ranges::find_if(lists, [&](const std::vector<at::Tensor>& list) {
      return list[0].device() == gradient.device() && list[0].dtype() == gradient.dtype();
    });
    (alike == lists.end() ? lists.emplace_back() : *alike).push_back(std::move(gradient));
  }
  return lists;
}

at::Tensor with_early_gradients(at::Tensor loss, const torch::optim::Optimizer& optimizer) {
  if (!loss.defined() || loss.numel() != 1) return loss;
  for (const auto& group : optimizer.param_groups()) {
    for (const at::Tensor& parameter : group.params()) {
      if (!parameter.requires_grad() || !parameter.grad().defined()) continue;
      const at::Tensor gradient = std::exchange(parameter.mutable_grad(), {}).detach().to_dense();
      const at::Tensor term = (parameter * gradient.conj()).sum();
      loss = loss + (term.is_complex() ? at::real(term) : term).to(loss.device());
    }
  }
  return loss;
}

}  // namespace firesteel::detail
