#pragma once

#include "firesteel/checkpoint/saved_objects.h"

namespace firesteel::detail {

/// The modules of all calls of `track` on an engine. An optimizer's state names its parameters by
/// the modules of its own call, and a run may add the parameters of the others to it.
struct TrackedModules {
  SavedObjects modules;

  /// As "module/layer.weight".
  Dict parameters() const;
  /// For each of `tensors` that is among those, its name there, under the key that it has.
  Dict names_of(const Dict& tensors) const;
};

}  // namespace firesteel::detail
