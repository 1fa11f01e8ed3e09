#pragma once

#include "firesteel/graph/model/model_run.h"

namespace firesteel::detail::graph {

/// Runs a node that has bodies: a branch, a loop, or a change of the grad mode or of autocast. A
/// branch and a `while_loop` read their condition on the host.
ModelValues run_region(const ModelRun& run, const ModelNode& node, ModelValues arguments);

}  // namespace firesteel::detail::graph
