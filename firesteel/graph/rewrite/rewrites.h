#pragma once

// What is done to a model's graph before it is written. Each keeps `ModelBody::types` whole and
// `ModelNode::spent` right, so that the result can be run as well as written.

#include "firesteel/graph/model/model_graph.h"

namespace firesteel::detail::graph {

/// Writes each layer's mode into the arguments that follow it, and leaves no `mode_switch` or
/// `only_in_training`. `is_training` has one for each layer.
void fix_modes(ModelGraph& graph, const std::vector<bool>& is_training);

/// Leaves a graph that writes nothing in place, has no mutations, and in which each tensor has one
/// rank at all sizes. Regions that only group calls are laid flat. Refuses if a result depends on
/// what an earlier call of the model wrote to a weight. It needs `SlotType::is_alias`.
void make_functional(ModelGraph& graph);

/// Removes the nodes on which no output and no write depends, and the constants that are left
/// unread.
void remove_unused(BoundGraph& model);

/// Keeps only those of `graph.outputs`, in that order, and the inputs that they need.
void keep_outputs(BoundGraph& model, const std::vector<size_t>& outputs);

}  // namespace firesteel::detail::graph
