#pragma once

#include "firesteel/engine/engine_base.h"
#include "firesteel/optim/optimizer_ref.h"
#include "firesteel/train/model_view.h"

namespace firesteel::detail {

/// Makes a trainer's model and optimizer part of its engine's state.
void track_training(EngineBase& engine, const ModelView& model, const OptimizerRef& optimizer);

}  // namespace firesteel::detail
