#pragma once

#include "firesteel/engine/engine_base.h"
#include "firesteel/optim/optimizer_ref.h"
#include "firesteel/train/forward/model_view.h"

namespace firesteel::detail {

/// After each epoch, throws if training has made a parameter NaN or infinite, or a buffer NaN.
/// Values that were not finite before the first step, as in a mask, are allowed.
void check_weights_each_epoch(EngineBase& engine, const ModelView& model,
                              const OptimizerRef& optimizer);

}  // namespace firesteel::detail
