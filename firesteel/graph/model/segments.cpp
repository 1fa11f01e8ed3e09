#include "firesteel/graph/model/segments.h"

#include <algorithm>
#include <set>
#include <span>

namespace firesteel::detail::graph {
namespace {

ModelSegment segment_of(std::span<const ModelNode> nodes, const std::vector<bool>& is_weight) {
  std::set<Slot> read;
  std::set<Slot> filled;
  std::set<Slot> spent;
  for (const ModelNode& node : nodes) {
    for (const ModelArgument& argument : node.arguments)
      argument.for_each_slot([&](Slot slot) { read.insert(slot); });
    filled.insert(node.results.begin(), node.results.end());
    spent.insert(node.spent.begin(), node.spent.end());
  }
  ModelSegment segment{.node_count = nodes.size()};
  for (const Slot slot : read) {
    if (!filled.contains(slot))
      (is_weight[slot] ? segment.weights : segment.activations).push_back(slot);
  }
  for (const Slot slot : filled) {
    if (slot != kNoSlot && !spent.contains(slot)) segment.outputs.push_back(slot);
  }
  return segment;
}

void add_segments(const ModelBody& body, std::vector<bool> is_weight,
                  const std::vector<bool>& is_chosen, ModelSegments& segments) {
  is_weight.resize(body.slot_count);
  for (const ModelNode& node : body.nodes) {
    const std::optional<Slot> viewed = node.viewed_slot();
    for (const Slot slot : node.results) {
      if (viewed && slot != kNoSlot) is_weight[slot] = is_weight[*viewed];
    }
  }
  const auto chosen_call = [&](const ModelNode& node) -> std::optional<LayerCall> {
    const auto found =
        std::ranges::find_if(node.calls, [&](LayerCall call) { return is_chosen[call.layer]; });
    return found == node.calls.end() ? std::nullopt : std::optional(*found);
  };
  for (size_t first = 0, end = 0; first < body.nodes.size(); first = end) {
    const ModelNode& node = body.nodes[first];
    end = first + 1;
    if (const std::optional<LayerCall> call = chosen_call(node)) {
      // The export computes a size wherever it likes, under the name of any layer that needs it.
      if (node.kind == NodeKind::scalar) continue;
      for (size_t i = end; i < body.nodes.size(); ++i) {
        if (body.nodes[i].kind == NodeKind::scalar) continue;
        if (chosen_call(body.nodes[i]) != call) break;
        end = i + 1;
      }
      segments[&node] = segment_of({&node, end - first}, is_weight);
      continue;
    }
    for (const ModelBody& inner : node.bodies) {
      std::vector<bool> operands;
      for (const ModelArgument* operand : node.operands_of(inner))
        operands.push_back(operand->kind == ModelArgument::Kind::slot && is_weight[operand->slot]);
      add_segments(inner, std::move(operands), is_chosen, segments);
    }
  }
}

}  // namespace

ModelSegments find_segments(const ModelGraph& graph, const std::vector<bool>& is_chosen) {
  std::vector<bool> is_weight(graph.body.input_count);
  for (const ModelWeight& weight : graph.weights) is_weight[weight.slot] = true;
  ModelSegments segments;
  add_segments(graph.body, std::move(is_weight), is_chosen, segments);
  return segments;
}

}  // namespace firesteel::detail::graph
