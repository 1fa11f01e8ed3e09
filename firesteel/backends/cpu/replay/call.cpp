#include "firesteel/backends/cpu/replay/call.h"

#include "firesteel/graph/interpreter.h"
#include "firesteel/graph/operators.h"

namespace firesteel::detail::cpu {

const c10::IValue& Call::operator[](std::string_view argument) const {
  return graph::argument_named(argument, node->op, arguments);
}

at::Tensor Call::tensor(std::string_view argument) const {
  const c10::IValue& value = (*this)[argument];
  return value.isTensor() ? value.toTensor() : at::Tensor();
}

StandInGraph::StandInGraph(graph::Graph given)
    : graph(std::move(given)), numbers(graph.numbers.size()) {
  storages.reserve(graph.blocks.size());
  for (const graph::MemoryBlock& block : graph.blocks)
    storages.push_back(new_stand_in(block.bytes));
  const auto stand_in = [&](const graph::Operand& operand) {
    return operand.defined() ? operand.type.over(storage_of(operand)) : at::Tensor();
  };
  calls.reserve(graph.nodes.size());
  for (const graph::Node& node : graph.nodes) {
    Call& call =
        calls.emplace_back(Call{&node, node.name(), graph::arguments_of(node, stand_in, numbers)});
    for (const graph::Operand& result : node.results) call.results.push_back(stand_in(result));
    for (const graph::InPlaceWrite& write : node.writes)
      call.changed.push_back(stand_in(write.after));
  }
}

}  // namespace firesteel::detail::cpu
