#pragma once

// Which of the nodes behind some wires a file holds, and in which of its graphs.

#include <map>
#include <unordered_map>
#include <unordered_set>

#include "firesteel/formats/onnx/builder/onnx_node.h"

namespace firesteel::detail::onnx {

class NodePlan {
 public:
  explicit NodePlan(const Wires& outputs);

  /// The nodes to write, in order, for a nested graph or with null for the main one.
  const std::vector<const OnnxNode*>& nodes_in(const NestedGraph* graph) const {
    return nodes_.at(graph);
  }
  /// The first node that computes the same.
  const OnnxNode* original(const Wire& wire) const;
  /// Whether the file holds the wire's values.
  bool is_initializer(const Wire& wire) const;

 private:
  Wires gather(Wires pending, const NestedGraph* graph);
  std::string key_of(const OnnxNode& node, const NestedGraph* graph) const;
  void merge_equal_nodes();
  void choose_folds(const Wires& outputs);

  struct PlannedNode {
    Wire result;
    const NestedGraph* graph;
  };

  std::map<uint64_t, PlannedNode> by_order_;
  std::unordered_map<const OnnxNode*, const OnnxNode*> originals_;
  std::unordered_set<const OnnxNode*> folded_;
  std::unordered_map<const NestedGraph*, std::vector<const OnnxNode*>> nodes_;
};

}  // namespace firesteel::detail::onnx
