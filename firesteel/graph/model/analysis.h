#pragma once

#include "firesteel/graph/model/model_graph.h"

namespace firesteel::detail::graph {

/// What is known of a slot before the graph runs.
struct SlotOrigin {
  /// An index of `ModelGraph::weights`, if the slot is that weight or a view of it.
  std::optional<size_t> weight;
  /// Whether it depends on a parameter, a saved buffer, or an input that is a floating tensor.
  bool follows_data = false;
};

using OriginVisitor = c10::function_ref<void(ModelNode&, const std::vector<SlotOrigin>& slots)>;

/// Calls `visit` on each node, those of nested bodies too, with the origins of its body's slots.
void for_each_node_with_origins(ModelGraph& graph, OriginVisitor visit);

/// Fills `ModelNode::spent`, so that a run frees each tensor as soon as Python would.
void find_spent_slots(ModelBody& body);

/// Sets `ModelNode::ignores_autocast` on the products that involve no data, such as rotary
/// positions times their frequencies. Transformers turns autocast off around those only when it is
/// on, so an export has no trace of that, and bfloat16 cannot count past 256.
void keep_tables_exact(ModelGraph& graph);

}  // namespace firesteel::detail::graph
