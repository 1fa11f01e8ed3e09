#pragma once

// A checkpoint holds the settings that a model and an optimizer began the run with, beside what the
// run made of them. A resumed program that begins alike is given the later shapes and groups. Where
// it begins otherwise, its author has edited it, and the edit holds.

#include <torch/optim/optimizer.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "firesteel/checkpoint/modules/module_state.h"

namespace firesteel::detail {

struct Beginnings {
  const Dict& saved;
  const Dict& own;
  const std::string& key;  ///< The object's, for messages.
};

/// Each tensor's shape, the frozen parameters and the submodules in evaluation mode.
Dict module_settings(const ModuleRef& module);
/// Resizes the tensors that the saved run resized, and returns `state` with the program's edits.
Dict reconcile_module(const ModuleRef& module, Dict state, const Beginnings& began);

/// The parameters of the modules that are saved beside an optimizer.
struct ParameterNames {
  Dict used;  ///< By the names that its state has now.
  Dict all;   ///< By every name that its state could have had, or has in "elsewhere".
};

/// The learning rates that an engine's schedulers drive.
struct ScheduledRates {
  struct Rate {
    double initial;  ///< What the schedule starts from.
    double scale;    ///< What plateaus and handlers have multiplied it by.
  };
  std::vector<std::function<std::optional<Rate>(const torch::optim::Optimizer&, int64_t group)>>
      schedulers;

  /// For each group, null or a Dict of those two. Settings and states hold it as "scheduled".
  Value::List describe(const torch::optim::Optimizer& optimizer) const;
};

/// Each group's parameters and options.
Dict optimizer_settings(const torch::optim::Optimizer& optimizer, const Dict& named_parameters);
/// Gives the optimizer the groups that the saved run made, and returns `state` with the program's
/// edits.
Dict reconcile_optimizer(torch::optim::Optimizer& optimizer, const ParameterNames& names,
                         Dict state, const Beginnings& began);

/// What becomes of a rate that began as `saved` and is `now`, when the program begins with `own`:
/// the run's changes stay, in proportion.
double edited_rate(double now, double saved, double own);

}  // namespace firesteel::detail
