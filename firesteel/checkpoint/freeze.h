#pragma once

#include "firesteel/checkpoint/modules/module_state.h"

namespace firesteel {

/// Stops a module from learning: its parameters need no gradient, and it is in evaluation mode, so
/// that batch norm keeps its statistics. Trainers and checkpoints keep both.
FIRESTEEL_API void freeze(const ModuleRef& module);

/// Makes all of a module's real parameters need a gradient, and puts it in training mode.
FIRESTEEL_API void unfreeze(const ModuleRef& module);

}  // namespace firesteel
