#pragma once

#include "firesteel/graph/model/model_graph.h"

namespace firesteel::detail::graph {

/// Puts the nodes of each region that only groups calls in the region's place, in nested bodies
/// too. Refuses a region that turns autocast on.
void flatten_regions(const ModelGraph& graph, ModelBody& body);

}  // namespace firesteel::detail::graph
