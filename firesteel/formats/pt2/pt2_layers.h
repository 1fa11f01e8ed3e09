#pragma once

// What a .pt2 file says of the Python behind its graph: the tree of modules, and for each node the
// modules that were running and the lines that they had reached.

#include <map>

#include "firesteel/core/value.h"
#include "firesteel/graph/model/model_graph.h"

namespace firesteel::detail::pt2 {

class LayerTree {
 public:
  /// Adds the model itself to `layers`.
  explicit LayerTree(std::vector<graph::ModelLayer>& layers);

  /// The layer of that name, which is added with its parents if it is new.
  graph::LayerId add(const std::string& name);
  /// Fills the node's `calls` and `python` from its metadata. If that names no modules, `calls`
  /// stays as it is.
  void place(graph::ModelNode& node, const Dict& metadata);

 private:
  std::vector<graph::ModelLayer>& layers_;
  std::map<std::string, graph::LayerId, std::less<>> ids_;
  std::map<std::string, uint32_t, std::less<>> call_ids_;
};

}  // namespace firesteel::detail::pt2
