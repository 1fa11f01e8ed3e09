#include "firesteel/optim/auto_optim.h"

#include <torch/optim/lbfgs.h>

#include <algorithm>

#include "firesteel/core/error.h"
#include "firesteel/distributed/collectives.h"
#include "firesteel/optim/gradients.h"
#include "firesteel/optim/ties.h"
#include "firesteel/optim/wide_weights.h"

namespace firesteel::detail {
namespace {

// For each rank, its parameters. Each goes to the rank that has least, the largest of a group
// first, so that a group which is added later moves none of the others.
std::vector<std::vector<at::Tensor>> deal_out(const torch::optim::Optimizer& optimizer) {
  std::vector<std::vector<at::Tensor>> shards(distributed::get_world_size());
  std::vector<int64_t> loads(shards.size());
  for (const auto& group : optimizer.param_groups()) {
    std::vector<at::Tensor> parameters = group.params();
    std::ranges::stable_sort(parameters, std::greater(), &at::Tensor::numel);
    for (at::Tensor& parameter : parameters) {
      const auto least = std::ranges::min_element(loads);
      *least += parameter.numel();
      shards[least - loads.begin()].push_back(std::move(parameter));
    }
  }
  return shards;
}

std::vector<at::Tensor> parameters_of_others(const torch::optim::Optimizer& optimizer) {
  auto shards = deal_out(optimizer);
  shards[distributed::get_rank()].clear();
  std::vector<at::Tensor> others;
  for (const auto& shard : shards) others.insert(others.end(), shard.begin(), shard.end());
  return others;
}

}  // namespace

OptimizerShards::OptimizerShards(Optimizer& optimizer, const std::type_info& base,
                                 const distributed::AutoOptimOptions& options)
    : sharded_(options.shard_state && has_peers()), base_(&base) {
  drop_repeats(optimizer);
  if (options.shard_state &&
      dynamic_cast<const torch::optim::LBFGSOptions*>(&optimizer.defaults())) {
    fail("auto_optim", "LBFGS updates all parameters as one vector, so it cannot be sharded");
  }
}

bool OptimizerShards::is_sharded(const Optimizer& optimizer) {
  const auto* shards = dynamic_cast<const OptimizerShards*>(&optimizer);
  return shards != nullptr && shards->sharded_;
}

const std::type_info& OptimizerShards::type_of(const Optimizer& optimizer) {
  const auto* shards = dynamic_cast<const OptimizerShards*>(&optimizer);
  return shards != nullptr ? *shards->base_ : typeid(optimizer);
}

void OptimizerShards::keep_own_state(Optimizer& optimizer) {
  if (!is_sharded(optimizer)) return;
  for (const at::Tensor& parameter : parameters_of_others(optimizer)) {
    optimizer.state().erase(parameter.unsafeGetTensorImpl());
    if (auto* wide = dynamic_cast<WideWeights*>(&optimizer)) wide->set_float32_copy(parameter, {});
  }
}

at::Tensor OptimizerShards::step_shard(
    Optimizer& optimizer, const Optimizer::LossClosure& closure,
    c10::function_ref<at::Tensor(Optimizer::LossClosure)> step) const {
  drop_repeats(optimizer);
  if (!sharded_) return step(closure);
  if (!has_peers()) fail("Optimizer::step", "its state is sharded, so one rank cannot step alone");
  at::Tensor loss;
  if (closure) {
    const at::AutoGradMode with_grad(true);
    loss = closure();
  }
  {
    // An optimizer passes over the parameters that have no gradient.
    const GradientsSetAside hidden(parameters_of_others(optimizer));
    step(nullptr);
  }
  keep_own_state(optimizer);  // Adagrad is given state for every gradient.
  int owner = 0;
  for (std::vector<at::Tensor>& shard : deal_out(optimizer)) {
    std::erase_if(shard, [](const at::Tensor& parameter) { return !parameter.grad().defined(); });
    broadcast_tensors(shard, "the sharded update", owner++);
  }
  return loss;
}

}  // namespace firesteel::detail
