#pragma once

#include "firesteel/engine/engine_base.h"

namespace firesteel::detail {

/// For a run that is starting from a checkpoint. The handlers of `started` have run in the saved
/// run already, so this takes back what they now do to its parameters, buffers and tracked tensors.
void keep_resumed_weights(EngineBase& engine);

/// Takes back a change of a learning rate that those handlers make as they did when the saved run
/// began. Another change is an edit, and holds. Call it after attaching the handler that loads.
void keep_resumed_rates(EngineBase& engine);

}  // namespace firesteel::detail
