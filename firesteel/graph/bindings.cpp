#include "firesteel/graph/bindings.h"

#include <algorithm>

namespace firesteel::detail::graph {

bool Bindings::are_current(const Graph& graph) const {
  return std::ranges::all_of(witnesses, [&](const Witness& witness) {
    const auto now = witness.tensor.lock();
    const c10::Storage& storage = storages[witness.input];
    return now && now->has_storage() && now->storage().is_alias_of(storage) &&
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
