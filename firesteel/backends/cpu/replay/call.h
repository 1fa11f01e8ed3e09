#pragma once

// A replay sees a graph's operands as stand-ins (buffers.h), over one storage for each block.

#include <span>

#include "firesteel/backends/cpu/buffers.h"
#include "firesteel/graph/graph.h"

namespace firesteel::detail::cpu {

/// A node of the graph, with stand-ins for its operands.
struct Call {
  const graph::Node* node;
  std::string name;  ///< As "add.Tensor".
  std::vector<c10::IValue> arguments;
  std::vector<at::Tensor> results;
  /// The arguments that it changes.
  std::vector<at::Tensor> changed;

  /// None, if the operator has no such argument.
  const c10::IValue& operator[](std::string_view argument) const;
  /// Undefined for None.
  at::Tensor tensor(std::string_view argument) const;
};

/// A graph, with stand-ins for all of its operands.
struct StandInGraph {
  explicit StandInGraph(graph::Graph given);
  StandInGraph(const StandInGraph&) = delete;
  StandInGraph& operator=(const StandInGraph&) = delete;

  const c10::Storage& storage_of(const graph::Operand& operand) const {
    return storages[graph.block(operand)];
  }

  graph::Graph graph;
  std::vector<c10::Storage> storages;  ///< For each block.
  std::vector<double> numbers;         ///< Each run puts its number inputs here.
  std::vector<Call> calls;             ///< For each node.
};

}  // namespace firesteel::detail::cpu
