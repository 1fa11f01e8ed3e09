// Computes once what the forward pass computes several times, such as a mask that each layer makes.
//
//   %2 = cos(%0)
//   %3 = cos(%0)          =>     %2 = cos(%0)
//   %4 = mul(%2, %3)             %4 = mul(%2, %2)
//
// It leaves alone a random node, and one whose result is written later or is an output. It also
// leaves the backward pass alone, where activation checkpointing repeats nodes to save memory.

#include <c10/util/hash.h>

#include <algorithm>
#include <unordered_set>

#include "firesteel/graph/passes/passes.h"

namespace firesteel::detail::graph {
namespace {

bool is_same_argument(const Argument& a, const Argument& b) {
  return is_same_constant(a.constant, b.constant) &&
         std::ranges::equal(a.operands, b.operands, [](const Operand& x, const Operand& y) {
           return x.value == y.value && x.type == y.type;
         });
}

struct IsSameCall {
  bool operator()(const Node* a, const Node* b) const {
    return a->op == b->op && a->fresh == b->fresh && a->settings == b->settings &&
           std::ranges::equal(a->arguments, b->arguments, is_same_argument);
  }
};

size_t hash_of(const c10::IValue& constant) {
  if (constant.isInt() || constant.isDouble()) return c10::IValue::hash(constant);
  size_t hash = 0;
  if (constant.isList()) {
    for (const c10::IValue& item : constant.toListRef())
      hash = c10::hash_combine(hash, hash_of(item));
  } else if (constant.isTensor() && constant.toTensor().defined() &&
             !constant.toTensor()._is_zerotensor()) {
    const at::Tensor& number = constant.toTensor();
    hash = std::hash<std::string_view>()(
        {static_cast<const char*>(number.const_data_ptr()), number.nbytes()});
  }
  return hash;
}

struct CallHash {
  size_t operator()(const Node* node) const {
    size_t hash = std::hash<c10::OperatorHandle>()(node->op);
    for (const Argument& argument : node->arguments)
      hash = c10::hash_combine(hash, hash_of(argument.constant));
    Node::for_each_operand(*node, [&](const Operand& operand) {
      hash = c10::get_hash(hash, operand.value, operand.type.offset,
                           c10::IntArrayRef(operand.type.sizes));
    });
    return hash;
  }
};

// The blocks that cannot serve two nodes.
std::vector<bool> written_or_returned(const Graph& graph) {
  std::vector<bool> blocks(graph.blocks.size());
  for (const Node& node : graph.nodes) {
    for (const InPlaceWrite& write : node.writes) blocks[graph.block(write.after)] = true;
  }
  for (const Operand& output : graph.outputs) {
    if (output.defined()) blocks[graph.block(output)] = true;
  }
  return blocks;
}

}  // namespace

void merge_repeated_nodes(Graph& graph, const PassOptions& /*options*/) {
  const std::vector<bool> is_private = written_or_returned(graph);
  const auto can_merge = [&](const Node& node) {
    return node.stage == Stage::forward && node.writes.empty() && !node.fresh.empty() &&
           node.op.operator_name().name.starts_with("aten::") &&
           !node.op.hasTag(at::Tag::nondeterministic_seeded) &&
           std::ranges::none_of(node.fresh,
                                [&](size_t i) { return is_private[graph.block(node.results[i])]; });
  };
  std::unordered_map<ValueId, ValueId> replaced;
  const auto replace = [&](Operand& operand) {
    if (const auto found = replaced.find(operand.value); found != replaced.end())
      operand.value = found->second;
  };

  std::unordered_set<const Node*, CallHash, IsSameCall> seen;
  std::vector<Node> kept;
  kept.reserve(graph.nodes.size());  // So that the pointers in `seen` stay valid.
  for (Node& next : graph.nodes) {
    Node& node = kept.emplace_back(std::move(next));
    Node::for_each_operand(node, replace);
    std::ranges::for_each(node.results, replace);
    if (!can_merge(node)) continue;
    const auto [first, is_new] = seen.insert(&node);
    if (is_new) continue;
    for (const size_t i : node.fresh) replaced[node.results[i].value] = (*first)->results[i].value;
    kept.pop_back();
  }
  graph.nodes = std::move(kept);
}

}  // namespace firesteel::detail::graph
