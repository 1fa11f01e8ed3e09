#pragma once

#include "firesteel/engine/engine_base.h"
#include "firesteel/optim/accumulator.h"
#include "firesteel/train/forward/model_view.h"

namespace firesteel::detail {

/// Refuses the engine's first run if its replicas span hosts that differ in their weights or seeds.
/// XLA takes each host's copy of a weight for the same one, and so would never bring them together.
void require_equal_hosts(EngineBase& engine, const ModelView& model, const OptimizerRef& optimizer,
                         std::optional<int64_t> replicas);

}  // namespace firesteel::detail
