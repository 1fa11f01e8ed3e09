#include "firesteel/formats/onnx/node_plan.h"

#include <c10/util/accumulate.h>

#include <algorithm>

#include "firesteel/formats/onnx/messages.h"

namespace firesteel::detail::onnx {
namespace {

std::vector<const NestedGraph*> graphs_in(const OnnxNode& node) {
  std::vector<const NestedGraph*> graphs;
  for (const OnnxAttribute& attribute : node.attributes) {
    if (const auto* graph = std::get_if<NestedGraph>(&attribute.content)) graphs.push_back(graph);
  }
  return graphs;
}

bool may_be_merged(const OnnxNode& node) {
  if (node.type.empty()) return node.is_constant();
  const bool is_random = node.type.starts_with("Random") || node.type == "Bernoulli" ||
                         node.type == "Multinomial" || node.type == "Dropout";
  return !is_random && graphs_in(node).empty();
}

int64_t elements_in(const Wire& stored) { return c10::multiply_integers(stored.sizes()); }

}  // namespace

NodePlan::NodePlan(const Wires& outputs) {
  gather(outputs, nullptr);
  merge_equal_nodes();
  choose_folds(outputs);
  for (const auto& [order, planned] : by_order_) {
    const OnnxNode* node = planned.result.node();
    if (!node->type.empty() && !folded_.contains(node)) nodes_[planned.graph].push_back(node);
  }
}

const OnnxNode* NodePlan::original(const Wire& wire) const {
  const auto found = originals_.find(wire.node());
  return found == originals_.end() ? wire.node() : found->second;
}

bool NodePlan::is_initializer(const Wire& wire) const {
  return wire && (wire.node()->values.defined() || folded_.contains(original(wire)));
}

// Returns the wires that `graph` reads from those around it.
Wires NodePlan::gather(Wires pending, const NestedGraph* graph) {
  nodes_.try_emplace(graph);
  Wires outside;
  while (!pending.empty()) {
    const Wire wire = std::move(pending.back());
    pending.pop_back();
    if (!wire) continue;
    const OnnxNode& node = *wire.node();
    if (graph != nullptr && node.order < graph->start) {
      outside.push_back(wire);
    } else if (by_order_.try_emplace(node.order, PlannedNode{wire, graph}).second) {
      std::ranges::copy(node.inputs, std::back_inserter(pending));
      for (const NestedGraph* inner : graphs_in(node))
        std::ranges::move(gather(inner->outputs, inner), std::back_inserter(pending));
    }
  }
  return outside;
}

std::string NodePlan::key_of(const OnnxNode& node, const NestedGraph* graph) const {
  if (node.is_constant()) return tensor_message("", node.values).data();
  Proto key;
  key.bytes(1, node.type).integer(2, static_cast<int64_t>(node.output_count));
  key.integer(3, graph == nullptr || node.fold ? -1 : static_cast<int64_t>(graph->start));
  for (const Wire& input : node.inputs) {
    key.integer(4, input ? static_cast<int64_t>(original(input)->order) : -1);
    key.integer(4, static_cast<int64_t>(input.index()));
  }
  for (const OnnxAttribute& attribute : node.attributes)
    key.message(5, attribute_message(attribute));
  return key.data();
}

void NodePlan::merge_equal_nodes() {
  std::unordered_map<std::string, const OnnxNode*> known;
  for (auto next = by_order_.begin(); next != by_order_.end();) {
    auto& [result, graph] = next->second;
    const OnnxNode* node = result.node();
    if (node->fold) graph = nullptr;  // It reads only what the main graph holds.
    const OnnxNode* first =
        may_be_merged(*node) ? known.emplace(key_of(*node, graph), node).first->second : node;
    if (first != node) originals_[node] = first;
    next = first == node ? std::next(next) : by_order_.erase(next);
  }
}

// A weight is rearranged only if the file then does not hold it as well, nor any part of it twice.
void NodePlan::choose_folds(const Wires& outputs) {
  std::unordered_map<const OnnxNode*, int64_t> copied;
  const auto keep = [&](const Wire& wire) {
    if (wire.is_stored()) copied[original(wire)] += elements_in(wire) + 1;
  };
  std::ranges::for_each(outputs, keep);
  for (const auto& [order, planned] : by_order_) {
    const OnnxNode& node = *planned.result.node();
    for (const Wire& input : node.inputs) {
      if (!node.fold)
        keep(input);
      else
        copied[original(input)] += std::min(elements_in(input), elements_in(planned.result));
    }
  }
  const auto is_spare = [&](const Wire& input) {
    if (input.node()->is_constant()) return true;
    return is_initializer(input) && copied[original(input)] <= elements_in(input);
  };
  for (const auto& [order, planned] : by_order_) {
    const OnnxNode* node = planned.result.node();
    if (node->fold && std::ranges::all_of(node->inputs, is_spare)) folded_.insert(node);
  }
}

}  // namespace firesteel::detail::onnx
