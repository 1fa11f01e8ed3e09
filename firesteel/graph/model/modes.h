#pragma once

// An export runs Python once, in one mode. This finds what of the other mode can be had from it.

#include "firesteel/graph/model/model_graph.h"

namespace firesteel::detail::graph {

/// Fills each node's `mode_switch` and `only_in_training`, each layer's `was_training`, and the
/// graph's `obstacles` and `idle_counters`. `is_training` is the mode of the export, if the file
/// says it.
void find_modes(ModelGraph& graph, std::optional<bool> is_training);

}  // namespace firesteel::detail::graph
