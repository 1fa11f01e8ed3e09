#pragma once

#include "firesteel/engine/engine_base.h"

namespace firesteel::detail {

/// Call it when a run starts from a checkpoint. Handlers of `started`, such as one that initializes
/// weights, ran in the saved run already. This undoes what they now write to the loaded parameters,
/// buffers and tracked tensors.
void keep_resumed_weights(EngineBase& engine);

/// As above, for learning rates: undoes a change that a handler of `started` also made when the
/// saved run began. A different change is the user's edit, and stays. Call it after attaching the
/// handler that loads the checkpoint.
void keep_resumed_rates(EngineBase& engine);

}  // namespace firesteel::detail
