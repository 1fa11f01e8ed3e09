#pragma once

#include "firesteel/formats/pt2/pt2_archive.h"
#include "firesteel/graph/model/model_graph.h"

namespace firesteel::detail::pt2 {

/// Fills the graph's `merged_inputs`. If the example of an export has one tensor under two names,
/// as `input_ids=ids, labels=ids` has, the graph reads one input for both. Only the example shows
/// that.
void find_merged_inputs(graph::ModelGraph& graph, const Pt2Archive& archive,
                        const std::string& program);

}  // namespace firesteel::detail::pt2
