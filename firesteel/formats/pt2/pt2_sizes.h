#pragma once

#include "firesteel/core/value.h"
#include "firesteel/graph/model/model_graph.h"

namespace firesteel::detail::pt2 {

/// Gives the graph's inputs and outputs their dtypes and sizes, names the inputs' symbols, and adds
/// the conditions on the inputs' sizes. `input_values` and `output_values` are their names in the
/// file; a constant's is empty.
void read_sizes(graph::ModelGraph& graph, const Dict& program,
                const std::vector<std::string>& input_values,
                const std::vector<std::string>& output_values);

}  // namespace firesteel::detail::pt2
