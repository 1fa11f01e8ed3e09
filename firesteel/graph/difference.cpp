#include "firesteel/graph/difference.h"

#include <algorithm>

#include "firesteel/core/error.h"
#include "firesteel/graph/printer.h"

namespace firesteel::detail::graph {
namespace {

// One of the two graphs that are compared.
struct ComparedGraph {
  explicit ComparedGraph(const GraphAndBindings& bound)
      : graph(bound.graph), bindings(bound.bindings) {
    for (size_t i = 0; i < graph.inputs.size(); ++i) input_of[graph.inputs[i].operand.value] = i;
  }

  size_t nodes_before_update() const {
    return std::ranges::find(graph.nodes, Stage::update, &Node::stage) - graph.nodes.begin();
  }

  c10::IValue constant(size_t input) const {
    return graph.inputs[input].operand.type.over(bindings.storages[input]);
  }

  std::string describe(const Operand& operand, const c10::Argument& declared) const {
    if (!operand.defined()) return "None";
    const auto found = input_of.find(operand.value);
    const Input* const input = found == input_of.end() ? nullptr : &graph.inputs[found->second];
    if (input != nullptr && input->role == InputRole::constant)
      return to_text(constant(found->second), declared);
    const bool has_name = input != nullptr && !input->name.empty();
    return concat(has_name ? input->name : "a tensor", " of ", to_text(operand.type));
  }

  const Graph& graph;
  const Bindings& bindings;
  std::unordered_map<ValueId, size_t> input_of;
};

class GraphComparison {
 public:
  GraphComparison(const GraphAndBindings& before, const GraphAndBindings& now)
      : before_(before), now_(now), partner_(before.graph.block_of.size(), kNoValue) {}

  std::string run() {
    size_t old_count = before_.nodes_before_update();
    size_t new_count = now_.nodes_before_update();
    const bool old_updates = old_count < before_.graph.nodes.size();
    const bool new_updates = new_count < now_.graph.nodes.size();
    if (old_updates && new_updates) {
      old_count = before_.graph.nodes.size();
      new_count = now_.graph.nodes.size();
    }
    for (size_t i = 0; i < std::max(old_count, new_count); ++i) {
      if (i == old_count) return concat("it now also calls ", now_.graph.nodes[i].name());
      if (i == new_count) return concat("it no longer calls ", before_.graph.nodes[i].name());
      std::string found = compare(before_.graph.nodes[i], now_.graph.nodes[i]);
      if (!found.empty()) return concat(found, " (call ", i + 1, " of the step)");
    }
    const bool returns_same = std::ranges::equal(
        before_.graph.outputs, now_.graph.outputs, [&](const Operand& a, const Operand& b) {
          return a.type == b.type && (!a.defined() || is_same_block(a, b));
        });
    return returns_same ? "" : "it returns other tensors, or gives gradients to other parameters";
  }

 private:
  bool is_same_block(const Operand& a, const Operand& b) const {
    const auto found = blocks_.find(before_.graph.block(a));
    return found != blocks_.end() && found->second == now_.graph.block(b);
  }

  bool is_same_operand(const Operand& a, const Operand& b) const {
    if (!a.defined() || !b.defined()) return a.defined() == b.defined();
    if (a.type != b.type) return false;
    const auto old_input = before_.input_of.find(a.value);
    const auto new_input = now_.input_of.find(b.value);
    if (old_input == before_.input_of.end() || new_input == now_.input_of.end())
      return partner_[a.value] == b.value;
    const size_t i = old_input->second;
    const size_t j = new_input->second;
    const InputRole old_role = before_.graph.inputs[i].role;
    const InputRole new_role = now_.graph.inputs[j].role;
    if (old_role == InputRole::user || new_role == InputRole::user) return i == j;
    if (old_role == InputRole::constant && new_role == InputRole::constant)
      return is_same_constant(before_.constant(i), now_.constant(j));
    return before_.bindings.storages[i].is_alias_of(now_.bindings.storages[j]);
  }

  // As "was 1., and is now 2.".
  std::string compare(const Argument& a, const Argument& b, const c10::Argument& declared) const {
    const auto whole = [&](const ComparedGraph& side, const Argument& argument) {
      if (argument.operands.empty()) return to_text(argument.constant, declared);
      return argument.constant.isList() ? concat(argument.operands.size(), " tensors")
                                        : side.describe(argument.operands[0], declared);
    };
    const auto change = [](const std::string& was, const std::string& is) {
      return concat("was ", was, ", and is now ", was == is ? "another one" : is);
    };
    if (a.operands.size() != b.operands.size() || a.number != b.number ||
        !is_same_constant(a.constant, b.constant)) {
      return change(whole(before_, a), whole(now_, b));
    }
    for (size_t i = 0; i < a.operands.size(); ++i) {
      if (is_same_operand(a.operands[i], b.operands[i])) continue;
      return change(before_.describe(a.operands[i], declared),
                    now_.describe(b.operands[i], declared));
    }
    return "";
  }

  std::string compare(const Node& a, const Node& b) {
    if (a.op != b.op) return concat("it called ", a.name(), ", and now calls ", b.name(), " there");
    for (size_t i = 0; i < a.arguments.size(); ++i) {
      const c10::Argument& declared = a.op.schema().arguments()[i];
      const std::string found = compare(a.arguments[i], b.arguments[i], declared);
      if (!found.empty()) return concat("'", declared.name(), "' of ", a.name(), " ", found);
    }
    if (a.draw != b.draw) return concat(a.name(), " takes other random numbers");
    if (a.fresh != b.fresh || a.writes.size() != b.writes.size())
      return concat(a.name(), " has other results");
    for (const size_t i : a.fresh) {
      partner_[a.results[i].value] = b.results[i].value;
      blocks_[before_.graph.block(a.results[i])] = now_.graph.block(b.results[i]);
    }
    for (size_t i = 0; i < a.writes.size(); ++i)
      partner_[a.writes[i].after.value] = b.writes[i].after.value;
    return "";
  }

  ComparedGraph before_;
  ComparedGraph now_;
  std::vector<ValueId> partner_;  // For each value of `before_`, the one of `now_`.
  std::unordered_map<BlockId, BlockId> blocks_;
};

}  // namespace

std::string first_difference(const GraphAndBindings& before, const GraphAndBindings& now) {
  return GraphComparison(before, now).run();
}

}  // namespace firesteel::detail::graph
