#include "firesteel/optim/optimizer_ref.h"

#include "firesteel/optim/ties.h"

namespace firesteel {

std::vector<at::Tensor> parameters_of(const torch::optim::Optimizer& optimizer) {
  std::vector<at::Tensor> parameters;
  for (const auto& group : optimizer.param_groups()) {
    parameters.insert(parameters.end(), group.params().begin(), group.params().end());
  }
  return detail::each_once(std::move(parameters));
}

}  // namespace firesteel
