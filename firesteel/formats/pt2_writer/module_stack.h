#pragma once

#include "firesteel/graph/model/model_graph.h"

namespace firesteel::detail::pt2 {

/// Follows the layers that are running, from one node of a body to the next.
class ModuleStack {
 public:
  explicit ModuleStack(const graph::ModelGraph& graph)
      : layers_(graph.layers),
        is_traced_(graph.signature.recorded.empty()),
        counts_(layers_.size()) {}

  /// What `LayerTree::place` reads back: the node's layers and its line of Python.
  Dict metadata_of(const graph::ModelNode& node);

 private:
  void enter(const std::vector<graph::LayerCall>& calls);
  std::string entry_of(graph::LayerId layer, size_t earlier_calls) const;

  const std::vector<graph::ModelLayer>& layers_;
  bool is_traced_;
  std::vector<size_t> counts_;                                // Of each layer's calls so far.
  std::vector<std::pair<graph::LayerCall, size_t>> running_;  // With the count of earlier calls.
};

}  // namespace firesteel::detail::pt2
