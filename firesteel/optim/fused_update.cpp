#include "firesteel/optim/fused_update.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <span>

#include "firesteel/devices/backend.h"
#include "firesteel/optim/fused_operands.h"

namespace firesteel::detail {
namespace {

using torch::optim::Optimizer;

// A lazy device gets uploaded zeros, so that the first step is the same program as the later ones.
at::Tensor new_state(const at::Tensor& parameter) {
  const Backend& backend = backend_of(parameter.device());
  if (!backend.is_lazy() || !backend.holds_values()) return at::zeros_like(parameter);
  return at::zeros_like(parameter, at::device(at::kCPU)).to(parameter.device());
}

/// `slot`, made zero if it is new, and moved if the parameter has moved since.
const at::Tensor& state_for(at::Tensor& slot, const at::Tensor& parameter) {
  if (slot.defined() && is_laid_out_like(slot, parameter)) return slot;
  slot = slot.defined() ? laid_out_like(slot, parameter) : new_state(parameter);
  return slot;
}

template <class State>
State& state_of(Optimizer& optimizer, const at::Tensor& parameter) {
  auto& state = optimizer.state()[parameter.unsafeGetTensorImpl()];
  if (!state) state = std::make_unique<State>();
  return static_cast<State&>(*state);
}

// A class that is derived from one of these may step in its own way.
std::optional<UpdateRule> rule_of(const Optimizer& optimizer) {
  const std::type_info& type = typeid(optimizer);
  if (type == typeid(AdamW)) return UpdateRule::adamw;
  if (type == typeid(Adam)) return UpdateRule::adam;
  if (type == typeid(SGD)) return UpdateRule::sgd;
  if (type == typeid(Adagrad)) return UpdateRule::adagrad;
  return std::nullopt;
}

// Zeros serve as a first state, except for dampened momentum and for Adagrad's sums.
bool lacks_first_state(Optimizer& optimizer, UpdateRule rule,
                       const torch::optim::OptimizerOptions& options, const at::Tensor& parameter) {
  if (rule == UpdateRule::adagrad)
    return !state_of<torch::optim::AdagradParamState>(optimizer, parameter).sum().defined();
  if (rule != UpdateRule::sgd) return false;
  const auto& sgd = static_cast<const SGDOptions&>(options);
  return sgd.momentum() != 0 && sgd.dampening() != 0 &&
         !state_of<torch::optim::SGDParamState>(optimizer, parameter).momentum_buffer().defined();
}

}  // namespace

FusedUpdate::FusedUpdate(Optimizer& optimizer, UpdateRule rule,
                         c10::function_ref<bool(const at::Tensor&)> is_stepped)
    : rule_(rule) {
  const at::NoGradGuard no_grad;
  for (const auto& group : optimizer.param_groups()) {
    first_of_group_ = calls_.size();
    for (const at::Tensor& parameter : group.params()) {
      if (is_stepped(parameter)) add(optimizer, group, parameter);
    }
  }
}

std::optional<FusedUpdate> FusedUpdate::for_graph(Optimizer& optimizer,
                                                  const std::vector<bool>& has_gradient,
                                                  c10::Device device) {
  const std::optional<UpdateRule> rule = rule_of(optimizer);
  if (!rule) return std::nullopt;
  auto next = has_gradient.begin();
  for (const auto& group : optimizer.param_groups()) {
    for (const at::Tensor& parameter : group.params()) {
      if (!*next++) continue;
      // WideWeights steps every other dtype through a tensor of another.
      const at::ScalarType dtype = parameter.scalar_type();
      if ((dtype != at::kFloat && dtype != at::kDouble) || parameter.device() != device ||
          !parameter.is_non_overlapping_and_dense() ||
          lacks_first_state(optimizer, *rule, group.options(), parameter)) {
        return std::nullopt;
      }
    }
  }
  next = has_gradient.begin();
  return FusedUpdate(optimizer, *rule, [&](const at::Tensor& /*parameter*/) { return *next++; });
}

FusedUpdate::FusedCall& FusedUpdate::join(const torch::optim::OptimizerParamGroup& group,
                                          const at::Tensor& parameter, int64_t step) {
  for (FusedCall& call : std::span(calls_).subspan(first_of_group_)) {
    if (call.step == step && call.parameters[0].device() == parameter.device() &&
        call.parameters[0].dtype() == parameter.dtype()) {
      call.parameters.push_back(parameter);
      return call;
    }
  }
  FusedCall& call = calls_.emplace_back(FusedCall{&group.options(), step});
  if (calls_.size() == first_of_group_ + 1) {
    for (Tensors* const list : {&call.parameters, call.state.data(), &call.state[1]})
      list->reserve(group.params().size());
  }
  call.parameters.push_back(parameter);
  return call;
}

void FusedUpdate::add(Optimizer& optimizer, const torch::optim::OptimizerParamGroup& group,
                      const at::Tensor& parameter) {
  const auto counted = [&](auto& state) -> auto& {
    counters_.push_back(&state.step());
    return join(group, parameter, state.step() + 1).state;
  };
  with_options(rule_, group.options(), [&]<class Options>(const Options& options) {
    if constexpr (std::same_as<Options, SGDOptions>) {
      if (options.momentum() == 0) return void(join(group, parameter, 0));
      at::Tensor& momentum =
          state_of<torch::optim::SGDParamState>(optimizer, parameter).momentum_buffer();
      FusedCall& call =
          join(group, parameter, momentum.defined() || options.dampening() == 0 ? 0 : 1);
      call.state[0].push_back(state_for(momentum, parameter));
    } else if constexpr (std::same_as<Options, AdagradOptions>) {
      auto& state = state_of<torch::optim::AdagradParamState>(optimizer, parameter);
      counted(state)[0].push_back(state_for(state.sum(), parameter));
    } else {
      using State = std::conditional_t<std::same_as<Options, AdamOptions>,
                                       torch::optim::AdamParamState, torch::optim::AdamWParamState>;
      auto& state = state_of<State>(optimizer, parameter);
      auto& lists = counted(state);
      lists[0].push_back(state_for(state.exp_avg(), parameter));
      lists[1].push_back(state_for(state.exp_avg_sq(), parameter));
      if (options.amsgrad()) lists[2].push_back(state_for(state.max_exp_avg_sq(), parameter));
    }
  });
}

}  // namespace firesteel::detail
