#pragma once

#include "firesteel/graph/model/model_graph.h"

namespace firesteel::detail::pt2 {

/// Follows the layers that are running, from one node of a body to the next.
class ModuleStack {
 public:
  explicit ModuleStack(const std::vector<graph::ModelLayer>& layers)
      : layers_(layers), counts_(layers.size()) {}

  /// What `LayerTree::place` reads back: the node's layers and its line of Python.
  Dict metadata_of(const graph::ModelNode& node);

 private:
  void enter(const std::vector<graph::LayerCall>& calls);
  std::string entry_of(graph::LayerId layer, size_t earlier_calls) const;

  const std::vector<graph::ModelLayer>& layers_;
  std::vector<size_t> counts_;  // Of each layer's calls so far.
  std::vector<std::pair<graph::LayerCall, std::string>> running_;
};

}  // namespace firesteel::detail::pt2
