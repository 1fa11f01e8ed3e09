#pragma once

#include "firesteel/engine/engine_base.h"

namespace firesteel::detail {

/// Guards against checkpoints that could not resume the run. If the step changes a parameter, a
/// norm's statistics or a tensor of a parameter's shape (an optimizer's state) that the engine does
/// not track, the change is undone and the run throws. `state` is the engine's at its start.
void refuse_unsaved_training(EngineBase& engine, const Dict& state);

}  // namespace firesteel::detail
