// Removes the nodes on which neither an output nor the last value of an input depends.
//
//   %2 = exp(%0)
//   %3 = neg(%0)     =>     %3 = neg(%0)
//   return %3               return %3
//
// A node stays if it may have another effect: it is random, it returns and writes nothing, as an
// assertion does, or its operator is not one of ATen's.

#include <algorithm>

#include "firesteel/graph/passes/passes.h"

namespace firesteel::detail::graph {

void remove_dead_nodes(Graph& graph, const PassOptions& /*options*/) {
  // Going backwards, a block is needed if a later node that stays reads it. A write may change
  // only a part of a block, so the block is needed before the write too.
  std::vector<bool> is_needed(graph.blocks.size());
  const auto need = [&](const Operand& operand) { is_needed[graph.block(operand)] = true; };
  for (const Input& input : graph.inputs) need(input.operand);
  for (const Operand& output : graph.outputs) {
    if (output.defined()) need(output);
  }
  std::vector<Node> kept;
  kept.reserve(graph.nodes.size());
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    Node& node = graph.nodes[i];
    bool stays = (node.fresh.empty() && node.writes.empty()) ||
                 node.op.hasTag(at::Tag::nondeterministic_seeded) ||
                 !node.op.operator_name().name.starts_with("aten::");
    for (const size_t result : node.fresh) stays |= is_needed[graph.block(node.results[result])];
    for (const InPlaceWrite& write : node.writes) stays |= is_needed[graph.block(write.after)];
    if (!stays) continue;
    Node::for_each_operand(node, need);
    kept.push_back(std::move(node));
  }
  std::ranges::reverse(kept);
  graph.nodes = std::move(kept);
}

}  // namespace firesteel::detail::graph
