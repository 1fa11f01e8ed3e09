#pragma once

#include "firesteel/graph/graph.h"

namespace firesteel::detail::graph {

/// The graph with one node on each line. docs/graph.md explains the notation.
FIRESTEEL_API std::string to_text(const Graph& graph);

/// As "f32[6,8]", followed by "{1,6}" if it is not contiguous and by "+48" if it has an offset.
std::string to_text(const TensorType& type);

/// A constant of an argument. `declared` is the argument in the operator's schema.
std::string to_text(const c10::IValue& constant, const c10::Argument& declared);

}  // namespace firesteel::detail::graph
