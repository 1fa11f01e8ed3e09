// Makes the `unused_outputs` undefined, so that a back end may reuse their memory or never store
// them. The other outputs keep their places.
//
//   return %7, %8, %9     =>     return %7, None, None

#include "firesteel/graph/passes/passes.h"

namespace firesteel::detail::graph {

void drop_unused_outputs(Graph& graph, const PassOptions& options) {
  for (const size_t output : options.unused_outputs) graph.outputs.at(output) = {};
}

}  // namespace firesteel::detail::graph
