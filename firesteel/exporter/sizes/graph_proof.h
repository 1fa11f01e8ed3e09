#pragma once

#include "firesteel/exporter/sizes/graph_run.h"
#include "firesteel/exporter/sizes/probe_set.h"

namespace firesteel::detail::exporting {

/// Runs a graph that was made from `probes`, refuses unless it gives the model's results, and fills
/// its types, its symbols and the types of its ports. Returns what it compared with.
std::vector<Evidence> prove_graph(graph::BoundGraph& model, ProbeSet& probes);

}  // namespace firesteel::detail::exporting
