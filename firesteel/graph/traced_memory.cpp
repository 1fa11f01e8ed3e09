#include "firesteel/graph/traced_memory.h"

#include <c10/core/InferenceMode.h>
#include <c10/core/impl/COW.h>

#include <algorithm>

namespace firesteel::detail::graph {

TracedMemory::~TracedMemory() {
  for (auto& item : known_) unmark(item.second);
}

void TracedMemory::give_up(std::string reason) {
  if (!trace_.obstacle.empty()) return;
  trace_.obstacle = std::move(reason);
  for (auto& item : known_) unmark(item.second);
}

Operand TracedMemory::operand(const at::Tensor& tensor) const {
  return {at(tensor).value, TensorType::of(tensor)};
}

TracedMemory::KnownStorage& TracedMemory::add(const at::Tensor& tensor) {
  Graph& graph = trace_.graph;
  graph.blocks.push_back({tensor.storage().nbytes(), tensor.device()});
  const ValueId value = graph.add_value(static_cast<BlockId>(graph.blocks.size() - 1));
  return known_.emplace(id_of(tensor), KnownStorage{tensor.storage(), value}).first->second;
}

TracedMemory::KnownStorage& TracedMemory::add_input(const at::Tensor& tensor, InputRole role) {
  KnownStorage& known = add(tensor);
  known.input = trace_.graph.inputs.size();
  known.is_watched = role == InputRole::user;
  trace_.graph.inputs.push_back({role, "", operand(tensor)});
  return known;
}

void TracedMemory::add_user_input(const at::Tensor& tensor) {
  add_input(tensor, InputRole::user);
  after_call(tensor);
}

void TracedMemory::add_result(const at::Tensor& tensor, bool has_values) {
  results_.emplace_back(&add(tensor))->has_values = has_values;
  sweep_credit_ += tensor.storage().nbytes() / 1024;
}

void TracedMemory::unmark(KnownStorage& known) {
  if (!std::exchange(known.is_marked, false)) return;
  if (c10::impl::cow::is_cow_data_ptr(known.real.data_ptr())) {
    known.real.mutable_data();  // It has no other owner, so nothing is copied.
  } else {
    give_up("it reads or writes a tensor's memory on the host (with data_ptr or accessor)");
  }
}

void TracedMemory::before_call(const at::Tensor& argument, Stage stage) {
  KnownStorage& known =
      knows(argument)
          ? at(argument)
          : add_input(argument, stage == Stage::update ? InputRole::state : InputRole::buffer);
  unmark(known);
  if (known.is_watched || !known.input) return;
  if (argument.requires_grad()) trace_.graph.inputs[*known.input].role = InputRole::parameter;
  if (witnessed_.insert(argument.unsafeGetTensorImpl()).second) {
    trace_.bindings.witnesses.push_back({decltype(Witness::tensor)(argument.getIntrusivePtr()),
                                         *known.input, TensorType::of(argument)});
  }
}

void TracedMemory::before_write(const at::Tensor& tensor) {
  KnownStorage& known = at(tensor);
  TensorType type = TensorType::of(tensor);
  type.requires_grad = false;
  if (!known.input || (known.undo_views > 0 && type == known.last_saved)) return;
  const c10::InferenceMode outside(false);  // The undo runs outside it too.
  trace_.undo.save(type.over(known.real));
  ++known.undo_views;
  known.last_saved = std::move(type);
}

InPlaceWrite TracedMemory::add_write(const at::Tensor& tensor) {
  KnownStorage& known = at(tensor);
  if (known.input && known.is_watched) give_up(kChangesBatch);
  known.is_changed = known.has_values = true;
  const ValueId before = known.value;
  known.value = trace_.graph.add_value(trace_.graph.block_of[before]);
  return {before, operand(tensor)};
}

void TracedMemory::after_call(const at::Tensor& tensor) {
  KnownStorage& known = at(tensor);
  MemoryBlock& block = trace_.graph.blocks[trace_.graph.block_of[known.value]];
  if (const size_t bytes = known.real.nbytes(); bytes != block.bytes) {
    if (known.has_values) give_up("it makes a tensor that holds values larger, with resize_");
    block.bytes = bytes;
  }
  // Only on the CPU. A CUDA graph also holds the kernels that were given a pointer.
  if (trace_.obstacle.empty() && known.is_watched && !known.is_marked && tensor.is_cpu() &&
      block.bytes > 0) {
    known.is_marked =
        c10::impl::cow::lazy_clone_storage(*known.real.unsafeGetStorageImpl()).defined();
  }
}

// A sweep visits every live result. Each call and each new KiB pays for some visits, so the cost
// stays linear, and large tensors are still freed at once.
void TracedMemory::sweep_if_due() {
  constexpr size_t kVisitsForEachCall = 32;
  sweep_credit_ += kVisitsForEachCall;
  if (sweep_credit_ >= results_.size()) sweep();
}

void TracedMemory::sweep() {
  sweep_credit_ = 0;
  std::erase_if(results_, [&](KnownStorage* known) {
    if (known->real.use_count() > 1) return false;
    unmark(*known);
    known_.erase(known->real.unsafeGetStorageImpl());
    return true;
  });
}

void TracedMemory::bind(KnownStorage& known, const TraceOptions& options) {
  if (!known.input || known.is_watched) return;
  Input& input = trace_.graph.inputs[*known.input];
  if (known.real.use_count() == 1 + known.undo_views) {
    if (known.is_changed || !input.operand.type.sizes.empty() || !known.real.resizable() ||
        !known.real.device().is_cpu()) {
      give_up("it uses a tensor that no operator of this thread made, as from_blob gives");
    }
    input.role = InputRole::constant;
  }
  if (options.name_of) input.name = options.name_of(known.real);
  trace_.bindings.storages[*known.input] = known.real;
}

void TracedMemory::finish(at::TensorList outputs, const TraceOptions& options) {
  sweep();
  std::unordered_set<StorageKey> returned;
  for (const at::Tensor& output : outputs) {
    trace_.graph.outputs.push_back(output.defined() ? operand(output) : Operand());
    if (output.defined()) returned.insert(id_of(output));
  }
  for (const KnownStorage* known : results_) {
    if (!returned.contains(known->real.unsafeGetStorageImpl())) {
      give_up("it keeps a tensor that it computed, as in a member of the model");
    }
  }
  trace_.bindings.storages.resize(trace_.graph.inputs.size());
  for (auto& item : known_) {
    unmark(item.second);
    bind(item.second, options);
  }
  std::erase_if(trace_.bindings.witnesses,
                [](const Witness& witness) { return witness.tensor.expired(); });
}

}  // namespace firesteel::detail::graph
