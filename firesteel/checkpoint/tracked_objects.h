#pragma once

#include "firesteel/checkpoint/beginnings.h"
#include "firesteel/checkpoint/saved_objects.h"

namespace firesteel::detail {

/// The modules and optimizers of all calls of `track` on an engine. An optimizer names its
/// parameters by the modules of the same call. This list finds a parameter that the run adds to it
/// from a module of another call.
struct TrackedObjects {
  SavedObjects modules;
  std::vector<OptimizerRef> optimizers;
  ScheduledRates rates;

  /// Whether `module` is one of `modules`, or a submodule of one.
  bool has(const torch::nn::Module& module) const;

  /// The parameters of all `modules`, under names such as "module/layer.weight".
  Dict parameters() const;
  /// Maps the key of each of `tensors` that is a tracked parameter to its name in `parameters()`.
  Dict names_of(const Dict& tensors) const;
};

}  // namespace firesteel::detail
