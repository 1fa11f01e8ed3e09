#pragma once

// Resuming a program that may have been edited. A checkpoint holds both the settings that a model
// and an optimizer had when the run began (shapes, groups, options) and their latest state. If the
// resumed program begins with the same settings, it gets the latest ones. If it begins with others,
// say a new learning rate, the user has edited it, and the edit wins.

#include <torch/optim/optimizer.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "firesteel/checkpoint/modules/module_state.h"

namespace firesteel::detail {

/// The settings of one object at the start of the `saved` run and of this program's `own`.
struct Beginnings {
  const Dict& saved;
  const Dict& own;
  const std::string& key;  ///< The object's, for messages.
};

/// Each tensor's shape, the frozen parameters and the submodules in evaluation mode.
Dict module_settings(const ModuleRef& module);
/// Prepares `module` to load `state`: resizes the tensors that the saved run resized. Returns
/// `state`, with any edit of which parts are frozen or in evaluation mode applied to it.
Dict reconcile_module(const ModuleRef& module, Dict state, const Beginnings& began);

/// The parameters of the modules that are saved beside an optimizer.
struct ParameterNames {
  Dict used;  ///< By the names that the optimizer's `state_dict` gives them now.
  /// By every name that a saved state may use for them, including the names in its entry
  /// "elsewhere", which are those of other tracked modules.
  Dict all;
};

/// The learning rates that an engine's schedulers drive.
struct ScheduledRates {
  struct Rate {
    double initial;  ///< What the schedule starts from.
    double scale;    ///< What plateaus and handlers have multiplied it by.
  };
  std::vector<std::function<std::optional<Rate>(const torch::optim::Optimizer&, int64_t group)>>
      schedulers;

  /// For each parameter group, a Dict of "initial" and "scale", or null if no scheduler drives it.
  /// An optimizer's saved settings and state hold this list as "scheduled".
  Value::List describe(const torch::optim::Optimizer& optimizer) const;
};

/// Each group's parameters and options.
Dict optimizer_settings(const torch::optim::Optimizer& optimizer, const Dict& named_parameters);
/// Prepares `optimizer` to load `state`: adds the parameter groups that the saved run added.
/// Returns `state`, with any edit of the groups' options applied to it.
Dict reconcile_optimizer(torch::optim::Optimizer& optimizer, const ParameterNames& names,
                         Dict state, const Beginnings& began);

/// The learning rate to resume with. The saved run began with `saved` and had reached `now`, and
/// this program begins with `own`. The result is `own * now / saved`, so a decay so far is kept.
double edited_rate(double now, double saved, double own);

}  // namespace firesteel::detail
