// Ends the graph before clipping and the optimizer, unless `keeps_update` is set.
//
//     %5 = mm(%3, %4)                                       %5 = mm(%3, %4)
//   update:                                          =>     return %5
//     _foreach_mul_([%5], %8) writes %5 -> %9
//     _fused_sgd_([%1], [%9], ...) writes %1 -> %10
//   return %9

#include <algorithm>
#include <ranges>

#include "firesteel/graph/passes/passes.h"

namespace firesteel::detail::graph {

void cut_before_update(Graph& graph, const PassOptions& options) {
  if (options.keeps_update) return;
  const auto update = std::ranges::find(graph.nodes, Stage::update, &Node::stage);
  std::unordered_map<BlockId, ValueId> before_update;
  for (const Node& node : std::ranges::subrange(update, graph.nodes.end())) {
    for (const InPlaceWrite& write : node.writes)
      before_update.try_emplace(graph.block(write.after), write.before);
  }
  for (Operand& output : graph.outputs) {
    const auto found =
        output.defined() ? before_update.find(graph.block(output)) : before_update.end();
    if (found != before_update.end()) output.value = found->second;
  }
  graph.nodes.erase(update, graph.nodes.end());
  graph.numbers.clear();
}

}  // namespace firesteel::detail::graph
