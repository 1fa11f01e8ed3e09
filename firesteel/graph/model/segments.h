#pragma once

#include <unordered_map>

#include "firesteel/graph/model/model_graph.h"

namespace firesteel::detail::graph {

/// The nodes of one call of a layer, which can be run again from what they read.
struct ModelSegment {
  size_t node_count = 0;
  std::vector<Slot> activations;  ///< What it reads of earlier nodes and of the user's inputs.
  std::vector<Slot> weights;      ///< What it reads of the model's weights and their views.
  std::vector<Slot> outputs;      ///< What later nodes read of it.
};

/// By each segment's first node.
using ModelSegments = std::unordered_map<const ModelNode*, ModelSegment>;

/// A segment for each call of a layer for which `is_chosen`, unless it lies in another.
ModelSegments find_segments(const ModelGraph& graph, const std::vector<bool>& is_chosen);

}  // namespace firesteel::detail::graph
