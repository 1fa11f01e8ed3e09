#pragma once

#include "firesteel/engine/engine_base.h"

namespace firesteel::detail {

/// Makes the run throw, with its weights as they were, if its step changes what a resumed run would
/// need and the engine's state lacks: a parameter, a norm's statistics, or a tensor of a
/// parameter's shape, as an optimizer's state is. `state` is the engine's at its start.
void refuse_unsaved_training(EngineBase& engine, const Dict& state);

}  // namespace firesteel::detail
