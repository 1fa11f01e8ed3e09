#pragma once

#include "firesteel/graph/graph.h"

namespace firesteel::detail::graph {

/// Throws, and names the node, unless `graph` keeps these rules. `maker` is what made or changed it
/// last, such as a pass, and is named in the message.
///
/// - Each value is defined once, and each block begins once.
/// - An operand reads the value that its block holds at that point, and lies within the block.
/// - A node has one argument for each of its schema's, and writes only what it is given.
/// - The update comes last, and only it has number inputs.
/// - An output is the last value of a block that is not an input's.
FIRESTEEL_API void verify(const Graph& graph, std::string_view maker);

}  // namespace firesteel::detail::graph
