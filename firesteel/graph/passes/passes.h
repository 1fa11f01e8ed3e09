#pragma once

// The passes that a step's graph goes through before a back end gets it. Each is a function in a
// file of its own, and pipeline.cpp lists them in order.

#include "firesteel/graph/graph.h"

namespace firesteel::detail::graph {

/// What the caller wants of the graph.
struct PassOptions {
  /// If false, the graph ends before clipping and the optimizer, and returns the raw gradients.
  bool keeps_update = true;
  /// The indices of the outputs that the caller will not read.
  std::vector<size_t> unused_outputs;

  bool operator==(const PassOptions&) const = default;
};

struct Pass {
  const char* name;
  void (*run)(Graph& graph, const PassOptions& options);
};

FIRESTEEL_API void cut_before_update(Graph& graph, const PassOptions& options);
FIRESTEEL_API void drop_unused_outputs(Graph& graph, const PassOptions& options);
FIRESTEEL_API void merge_repeated_nodes(Graph& graph, const PassOptions& options);
FIRESTEEL_API void remove_dead_nodes(Graph& graph, const PassOptions& options);

/// Runs every pass, and verifies the graph before the first and after each. If
/// FIRESTEEL_GRAPH_DUMP names a folder, the graph's text at each of those points is written there.
FIRESTEEL_API Graph run_passes(Graph graph, const PassOptions& options);

}  // namespace firesteel::detail::graph
