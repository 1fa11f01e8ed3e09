#pragma once

#include "firesteel/checkpoint/beginnings.h"
#include "firesteel/checkpoint/saved_objects.h"

namespace firesteel::detail {

/// The modules and optimizers of all calls of `track` on an engine. An optimizer's state names its
/// parameters by the modules of its own call, and a run may add the parameters of the others to it.
struct TrackedObjects {
  SavedObjects modules;
  std::vector<OptimizerRef> optimizers;
  ScheduledRates rates;

  /// Whether it is one of those, or inside one.
  bool has(const torch::nn::Module& module) const;

  /// As "module/layer.weight".
  Dict parameters() const;
  /// For each of `tensors` that is among those, its name there, under the key that it has.
  Dict names_of(const Dict& tensors) const;
};

}  // namespace firesteel::detail
