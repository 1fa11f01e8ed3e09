#pragma once

// A replay sees a graph's operands as *stand-ins*: tensors with the operand's sizes, strides and
// offset, over one storage for each block. That storage has no memory until a run points it at
// some. So a rule can ask a stand-in all that it would ask a real tensor, except for its values.

#include <span>

#include "firesteel/graph/graph.h"

namespace firesteel::detail::cpu {

/// Names a stand-in's storage.
using BufferId = const c10::StorageImpl*;

inline BufferId buffer_of(const at::Tensor& tensor) {
  return tensor.storage().unsafeGetStorageImpl();
}

/// A storage with no memory.
c10::Storage new_stand_in(size_t bytes);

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
