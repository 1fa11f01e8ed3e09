#pragma once

// The graph's inputs and outputs are flat. The file has the trees of tuples, dicts and the like
// that Python flattened, and they give the names.

#include <string>
#include <vector>

#include "firesteel/core/value.h"
#include "firesteel/graph/model/model_graph.h"

namespace firesteel::detail::pt2 {

/// For each input, the name of its argument and then its keys, joined by dots.
std::vector<std::string> input_paths(const Dict& graph_module);

/// For each output, its keys joined by dots. An item of a tuple or a list has its index as its key,
/// and an output that stands alone is "0".
std::vector<std::string> output_paths(const Dict& graph_module);

/// What is needed to write the graph's trees again. `is_fixed` has one for each of `input_paths`.
graph::PythonSignature record_signature(const Dict& graph_module, const graph::ModelGraph& graph,
                                        Value::List is_fixed);

}  // namespace firesteel::detail::pt2
