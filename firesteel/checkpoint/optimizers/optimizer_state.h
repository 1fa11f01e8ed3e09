#pragma once

#include <torch/optim/optimizer.h>

#include "firesteel/checkpoint/modules/module_state.h"

namespace firesteel {

/// Derive an optimizer of your own from this too, and checkpoints save its state through these two
/// functions. That is not needed if it uses the options and state types of one of LibTorch's
/// optimizers, or overrides LibTorch's `save` and `load`.
class FIRESTEEL_API StatefulOptimizer {
 public:
  virtual ~StatefulOptimizer() = default;
  virtual Dict state_dict() const = 0;
  virtual void load_state_dict(const Dict& state) = 0;
};

/// The options of each group and the state of each parameter, under its name in `model`. A
/// parameter that `model` lacks goes by its position, and its value is saved too.
FIRESTEEL_API Dict state_dict(const torch::optim::Optimizer& optimizer, const ModuleRef& model);

/// Matches parameters and groups by name, whatever their order. If it throws, nothing has changed.
FIRESTEEL_API void load_state_dict(torch::optim::Optimizer& optimizer, const ModuleRef& model,
                                   const Dict& state);

namespace detail {

/// As `state_dict` and `load_state_dict` above, with the parameters' names given as a Dict, so that
/// they may come from several modules.
Dict optimizer_state(const torch::optim::Optimizer& optimizer, const Dict& named_parameters);
void load_optimizer_state(torch::optim::Optimizer& optimizer, const Dict& named_parameters,
                          const Dict& state);

/// The entry "groups" of that state.
Value::List optimizer_groups(const torch::optim::Optimizer& optimizer,
                             const Dict& named_parameters);
/// The parameters that are not among `named_parameters`, by the names that the state gives them.
Dict loose_parameters(const torch::optim::Optimizer& optimizer, const Dict& named_parameters);

}  // namespace detail
}  // namespace firesteel
