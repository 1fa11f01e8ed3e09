#include "firesteel/graph/bindings.h"

#include <algorithm>

namespace firesteel::detail::graph {

bool Bindings::are_current(const Graph& graph) const {
  return std::ranges::all_of(witnesses, [&](const Witness& witness) {
    // To lock it would write to the tensor, for which all threads that share a model would wait.
    const c10::TensorImpl* const now = witness.tensor._unsafe_get_target();
    const c10::Storage& storage = storages[witness.input];
    return !witness.tensor.expired() && now->has_storage() && now->storage().is_alias_of(storage) &&
           witness.type.is_layout_of(*now) && now->requires_grad() == witness.type.requires_grad &&
           storage.nbytes() >= graph.blocks[graph.block(graph.inputs[witness.input].operand)].bytes;
  });
}

std::vector<c10::Storage> Bindings::with(at::TensorList inputs) const {
  std::vector<c10::Storage> all = storages;
  for (size_t i = 0; i < inputs.size(); ++i) {
    all[i] = (inputs[i].storage_offset() == 0 ? inputs[i] : inputs[i].clone()).storage();
  }
  return all;
}

}  // namespace firesteel::detail::graph
