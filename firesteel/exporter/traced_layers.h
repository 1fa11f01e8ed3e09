#pragma once

// C++ does not say which module is running, so this finds the layer of each node by other means.

#include "firesteel/checkpoint/modules/module_state.h"
#include "firesteel/exporter/sizes/generalize.h"
#include "firesteel/exporter/sizes/probe_set.h"

namespace firesteel::detail::exporting {

/// Fills the graph's layers, in the modes that they have now, and gives each weight its layer.
void add_layers(graph::ModelGraph& graph, const std::optional<ModuleRef>& module);

/// A node is in the layer whose weight it reads, or whose mode its `train` argument follows.
/// Otherwise it is in the innermost layer that holds the nearest such nodes on both sides.
void place_nodes(Generalized& made, ProbeSet& probes, const ModuleRef& module);

}  // namespace firesteel::detail::exporting
