#pragma once

#include "firesteel/graph/bindings.h"

namespace firesteel::detail::graph {

/// A graph and the memory that its inputs stand for.
struct GraphAndBindings {
  Graph graph;
  Bindings bindings;
};

/// The first place where `now` computes something else than `before` does, in words that name the
/// operator and the value, or "" if there is none. The numbering of values does not matter, and
/// neither do the contents of parameters and buffers. The update is compared only if both have one.
FIRESTEEL_API std::string first_difference(const GraphAndBindings& before,
                                           const GraphAndBindings& now);

}  // namespace firesteel::detail::graph
