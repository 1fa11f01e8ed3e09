#include "firesteel/graph/model/analysis.h"

#include <algorithm>

namespace firesteel::detail::graph {
namespace {

SlotOrigin origin_of(const ModelArgument& argument, const std::vector<SlotOrigin>& slots) {
  if (argument.kind == ModelArgument::Kind::slot) return slots[argument.slot];
  SlotOrigin origin;
  argument.for_each_slot([&](Slot slot) { origin.follows_data |= slots[slot].follows_data; });
  return origin;
}

bool reads_data(const ModelNode& node, const std::vector<SlotOrigin>& slots) {
  return std::ranges::any_of(node.arguments, [&](const ModelArgument& argument) {
    return origin_of(argument, slots).follows_data;
  });
}

std::vector<SlotOrigin> origins_of_operands(const ModelNode& node, const ModelBody& body,
                                            const std::vector<SlotOrigin>& slots) {
  std::vector<SlotOrigin> taken;
  for (const ModelArgument* operand : node.operands_of(body))
    taken.push_back(origin_of(*operand, slots));
  // A loop may carry data into any of them, and under autocast the model has chosen its precision.
  if (node.kind != NodeKind::grad_mode && node.kind != NodeKind::subgraph) {
    for (SlotOrigin& origin : taken) origin.follows_data = true;
  }
  return taken;
}

// These take no more than a device, a dtype or a size from their tensors.
bool takes_only_type(const ModelNode& node) {
  if (node.kind == NodeKind::scalar) return true;
  return node.op && (node.op->operator_name().name.starts_with("aten::new_") ||
                     node.op->operator_name().name.ends_with("_like"));
}

void follow_origins(ModelBody& body, std::vector<SlotOrigin> slots, OriginVisitor visit) {
  slots.resize(body.slot_count);
  for (ModelNode& node : body.nodes) {
    visit(node, slots);
    for (ModelBody& inner : node.bodies)
      follow_origins(inner, origins_of_operands(node, inner, slots), visit);

    SlotOrigin made{.follows_data = !takes_only_type(node) && reads_data(node, slots)};
    if (const std::optional<Slot> viewed = node.viewed_slot()) made.weight = slots[*viewed].weight;
    for (const Slot slot : node.results) {
      if (slot != kNoSlot) slots[slot] = made;
    }
  }
}

}  // namespace

void for_each_node_with_origins(ModelGraph& graph, OriginVisitor visit) {
  using Role = ModelWeight::Role;
  std::vector<SlotOrigin> slots(graph.body.input_count);
  for (size_t i = 0; i < graph.weights.size(); ++i) {
    const Role role = graph.weights[i].role;
    slots[graph.weights[i].slot] = {i, role == Role::parameter || role == Role::buffer};
  }
  for (const ModelPort& input : graph.inputs) {
    const bool is_table =
        input.dtype == at::ScalarType::Undefined || isIntegralType(input.dtype, true);
    slots[input.value.slot].follows_data = !is_table;
  }
  follow_origins(graph.body, std::move(slots), visit);
}

void find_spent_slots(ModelBody& body) {
  std::vector<bool> is_read_later(body.slot_count);
  for (const ModelArgument& output : body.outputs)
    output.for_each_slot([&](Slot slot) { is_read_later[slot] = true; });
  for (size_t i = body.nodes.size(); i-- > 0;) {
    ModelNode& node = body.nodes[i];
    const auto use = [&](Slot slot) {
      if (slot == kNoSlot || is_read_later[slot]) return;
      is_read_later[slot] = true;
      node.spent.push_back(slot);
    };
    for (const Slot slot : node.results) use(slot);
    for (const ModelArgument& argument : node.arguments) argument.for_each_slot(use);
    for (ModelBody& inner : node.bodies) find_spent_slots(inner);
  }
}

void keep_tables_exact(ModelGraph& graph) {
  for_each_node_with_origins(graph, [](ModelNode& node, const std::vector<SlotOrigin>& slots) {
    const bool is_product = node.is("aten::matmul") || node.is("aten::mm") ||
                            node.is("aten::bmm") || node.is("aten::einsum");
    node.ignores_autocast = is_product && !reads_data(node, slots);
  });
}

}  // namespace firesteel::detail::graph
