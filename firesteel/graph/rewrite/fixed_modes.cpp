#include <algorithm>

#include "firesteel/graph/rewrite/plain_calls.h"
#include "firesteel/graph/rewrite/rewrites.h"

namespace firesteel::detail::graph {

void fix_modes(ModelGraph& graph, const std::vector<bool>& is_training) {
  for_each_node(graph.body, [&](ModelNode& node) {
    const bool trains = is_training[node.layer()];
    if (const std::optional<ModeSwitch> mode = std::exchange(node.mode_switch, std::nullopt))
      node.arguments[mode->argument] = {.constant =
                                            trains ? mode->in_training : mode->in_evaluation};
    if (std::exchange(node.only_in_training, false) && !trains)
      redirect(node, call_of("alias", "", {node.arguments[0]}));
  });
  for (const size_t counter : std::exchange(graph.idle_counters, {})) {
    const ModelWeight& weight = graph.weights[counter];
    if (!is_training[weight.layer]) continue;
    ModelNode count = call_of("add_", "Scalar", {in_slot(weight.slot), {.constant = 1}});
    count.results = {static_cast<Slot>(graph.body.slot_count++)};
    graph.body.types.push_back(graph.body.types[weight.slot]);
    // As a part of the norm's call, so that it follows the norm's mode when a file is read back.
    std::vector<ModelNode>& nodes = graph.body.nodes;
    const auto norm = std::ranges::find(nodes, weight.layer, &ModelNode::layer);
    if (norm != nodes.end()) count.calls = norm->calls;
    nodes.insert(norm, std::move(count));
  }
  for (size_t i = 0; i < graph.layers.size(); ++i) graph.layers[i].was_training = is_training[i];
  graph.obstacles.clear();
  refresh_spent_slots(graph.body);
}

}  // namespace firesteel::detail::graph
