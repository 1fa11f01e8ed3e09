#pragma once

// Stands in for memory in a graph that writes none. It knows which tensors are views of which, and
// appends the calls that carry a write to a view over to all that share its memory.

#include <map>
#include <span>

#include "firesteel/graph/model/model_graph.h"

namespace firesteel::detail::graph {

/// The functions take the slots of the old graph, and append to `body`.
class SharedMemory {
 public:
  SharedMemory(ModelBody& body, std::vector<SizeSymbol>& symbols);

  /// The slot that has the values which `slot` has by now. An appended slot never changes.
  Slot read(Slot slot);
  /// `value` has the sizes and the dtype of `slot`, which a tensor that is no view takes from it.
  void write(Slot slot, Slot value);
  /// From now on both name one tensor.
  void add_name(Slot slot, Slot of);
  /// The result of that index of the body's last node is a view of `of`. From now on it is what
  /// `slot` and its other names stand for.
  void add_view(Slot slot, Slot of, size_t result);
  /// The input or the new tensor whose memory `slot` has.
  Slot base_of(Slot slot) const;

  /// Appends a node with one result.
  Slot append(ModelNode node, SlotType type);
  /// The appended nodes are said to be where `node` is, if it is not null.
  void move_to(const ModelNode* node) { place_ = node; }

 private:
  struct KnownTensor {
    Slot value;
    size_t base;           ///< Itself, unless it is a view.
    size_t parent = 0;     ///< Of a view.
    size_t node = 0;       ///< The call that makes the view, among the body's nodes.
    size_t result = 0;     ///< Among those of that call.
    uint64_t version = 0;  ///< `value` is right while this is its base's.
  };

  size_t tensor_of(Slot slot) const { return tensors_by_name_[names_[slot]]; }
  Slot current(size_t tensor);
  Slot repeat_view(size_t view, Slot of, c10::ScalarType dtype);
  void single_out(size_t view);
  Slot end_of_part(size_t node, size_t result);
  Slot undo_view(size_t view, Slot value);
  Slot write_by_position(std::span<const size_t> views, Slot value);
  Slot append_integer(const std::string& function_name, std::vector<ModelArgument> arguments);

  ModelBody& body_;
  std::vector<SizeSymbol>& symbols_;
  const ModelNode* place_ = nullptr;
  std::vector<Slot> names_;
  std::vector<size_t> tensors_by_name_;
  std::vector<KnownTensor> tensors_;                   // The first are the slots of the old graph.
  std::map<size_t, std::vector<Slot>> ends_of_parts_;  // By the node that splits a tensor.
};

}  // namespace firesteel::detail::graph
