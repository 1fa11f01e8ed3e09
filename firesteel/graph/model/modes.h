#pragma once

// An export runs Python once, in one mode. This finds what of the other mode can be had from it.

#include "firesteel/graph/model/model_graph.h"

namespace firesteel::detail::graph {

/// Whose `was_training` the file has given.
enum class KnownModes : uint8_t { none, model, layers };

/// Fills each node's `mode_switch` and `only_in_training`, each `was_training` that is not known,
/// and the graph's `obstacles` and `idle_counters`. With each layer in that mode, the graph runs
/// just as it was written.
void find_modes(ModelGraph& graph, KnownModes known);

}  // namespace firesteel::detail::graph
