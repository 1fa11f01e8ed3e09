#include "firesteel/exporter/trace/tensor_ledger.h"

#include <ATen/core/grad_mode.h>

#include "firesteel/core/refusal.h"
#include "firesteel/devices/backend.h"

namespace firesteel::detail::exporting {
namespace {

c10::StorageImpl& storage_in(const at::Tensor& tensor) {
  if (tensor.layout() != c10::kStrided || tensor.is_nested() || tensor.is_quantized())
    refuse("it gets a sparse, nested or quantized tensor, and only plain ones can be exported");
  return *tensor.unsafeGetTensorImpl()->unsafe_storage().unsafeGetStorageImpl();
}

std::vector<int64_t> layout_of(const at::Tensor& tensor) {
  std::vector<int64_t> layout = {static_cast<int64_t>(tensor.scalar_type()),
                                 tensor.storage_offset()};
  layout.insert(layout.end(), tensor.sizes().begin(), tensor.sizes().end());
  layout.insert(layout.end(), tensor.strides().begin(), tensor.strides().end());
  return layout;
}

std::string_view bytes_in(const c10::StorageImpl& storage) {
  return {static_cast<const char*>(storage.data()), storage.nbytes()};
}

}  // namespace

void Dependence::operator|=(const Dependence& other) {
  on_inputs |= other.on_inputs;
  on_parameters |= other.on_parameters;
  on_buffers |= other.on_buffers;
}

void TensorLedger::unlock_all() {
  for (const auto& [address, memory] : memories_) {
    const auto storage = memory.storage.lock();
    if (storage && memory.dependence.on_inputs) locks_.set(*storage, false);
  }
}

TensorLedger::Memory& TensorLedger::memory_of(const at::Tensor& tensor) {
  const c10::StorageImpl* address = &storage_in(tensor);
  if (const auto found = memories_.find(address); found != memories_.end()) return found->second;
  Memory memory{tensor.unsafeGetTensorImpl()->unsafe_storage().getWeakStorageImpl()};
  return memories_.emplace(address, std::move(memory)).first->second;
}

const TensorLedger::Memory* TensorLedger::find_memory(const at::Tensor& tensor) const {
  const auto found = memories_.find(&storage_in(tensor));
  return found == memories_.end() ? nullptr : &found->second;
}

void TensorLedger::bind(const at::Tensor& tensor, TracedArgument argument) {
  Memory& memory = memory_of(tensor);
  memory.positions[tensor.unsafeGetTensorImpl()] = memory.known.size();
  memory.known.push_back({decltype(Known::tensor)(tensor.getIntrusivePtr()), std::move(argument),
                          layout_of(tensor), tensor.requires_grad()});
}

TracedArgument TensorLedger::add_slot(const at::Tensor& tensor) {
  trace_.tensors.push_back({tensor.sizes().vec(), tensor.scalar_type()});
  return {.kind = graph::ModelArgument::Kind::slot,
          .slot = static_cast<Slot>(trace_.tensors.size() - 1)};
}

Slot TensorLedger::add_result(const at::Tensor& tensor) {
  const TracedArgument argument = add_slot(tensor);
  bind(tensor, argument);
  return argument.slot;
}

void TensorLedger::add_input(const at::Tensor& tensor) {
  add_result(tensor);
  note_write(tensor, {.on_inputs = true});
  lock(tensor);
}

// A tied weight has a slot for each name, and is read through the first.
void TensorLedger::add_held(const at::Tensor& tensor, std::string name, Dependence dependence) {
  const TracedArgument argument = add_slot(tensor);
  trace_.tensors.back().held = tensor;
  trace_.tensors.back().name = std::move(name);
  Memory& memory = memory_of(tensor);
  memory.held.push_back(argument.slot);
  memory.dependence |= dependence;
  if (!memory.positions.contains(tensor.unsafeGetTensorImpl())) bind(tensor, argument);
}

TracedArgument TensorLedger::add_call(const char* op, const at::Tensor& like,
                                      std::vector<TracedArgument> given) {
  TracedArgument result = add_slot(like);
  trace_.calls.push_back(
      {c10::Dispatcher::singleton().findSchemaOrThrow(op, ""), std::move(given), {result.slot}});
  return result;
}

TracedArgument TensorLedger::detached(const at::Tensor& tensor, TracedArgument argument) {
  return add_call("aten::detach", tensor, {std::move(argument)});
}

// Each run of the graph starts from a copy of transient memory, since later calls may write to it.
TracedArgument TensorLedger::add_unknown(const at::Tensor& tensor, bool is_transient) {
  if (!is_transient) {
    add_held(tensor, "", {.on_parameters = tensor.requires_grad()});
    return memory_of(tensor).known.back().argument;
  }
  const TracedArgument constant = add_slot(tensor);
  trace_.tensors.back().held = tensor.detach().clone();
  TracedArgument copy = add_call("aten::clone", tensor, {constant, {}});
  bind(tensor, copy);
  note_write(tensor, {});
  return copy;
}

TracedArgument TensorLedger::find(const at::Tensor& tensor) {
  const c10::StorageImpl& storage = storage_in(tensor);
  // Memory that LibTorch does not own, as that of `from_blob`, may be gone when the model returns.
  if (find_memory(tensor) == nullptr)
    return add_unknown(tensor, tensor.is_cpu() && !storage.resizable() && !tensor.requires_grad());

  Memory& memory = memory_of(tensor);
  if (memory.bytes && *memory.bytes != bytes_in(storage)) {
    memory.known.clear();
    memory.positions.clear();
  }
  if (const auto found = memory.positions.find(tensor.unsafeGetTensorImpl());
      found != memory.positions.end()) {
    return memory.known[found->second].argument;
  }
  // `data()`, and autograd for what it has saved, make such twins with no operator.
  const std::vector<int64_t> layout = layout_of(tensor);
  for (const Known& twin : memory.known) {
    if (twin.layout != layout) continue;
    if (twin.requires_grad && !tensor.requires_grad()) return detached(tensor, twin.argument);
    if (memory.held.empty() || twin.requires_grad == tensor.requires_grad()) return twin.argument;
  }
  if (memory.held.empty() && !memory.bytes)
    refuse("it gets a view that was made without an operator, so its origin is unknown");
  return add_unknown(tensor, memory.held.empty());
}

Dependence TensorLedger::dependence_of(const at::Tensor& tensor) const {
  const Memory* memory = find_memory(tensor);
  return memory == nullptr ? Dependence() : memory->dependence;
}

void TensorLedger::note_write(const at::Tensor& tensor, Dependence dependence) {
  Memory& memory = memory_of(tensor);
  memory.dependence |= dependence;
  for (const Slot slot : memory.held) trace_.tensors[slot].is_written = true;
  memory.bytes.reset();
  if (memory.held.empty() && memory.dependence.is_constant() && tensor.is_cpu())
    memory.bytes = bytes_in(storage_in(tensor));
}

bool TensorLedger::is_held(const at::Tensor& tensor) const {
  const Memory* memory = find_memory(tensor);
  return memory != nullptr && !memory->held.empty();
}

void TensorLedger::unlock(const at::Tensor& tensor) {
  if (dependence_of(tensor).on_inputs) locks_.set(storage_in(tensor), false);
}

// A lazy back end's tensors have no memory that C++ could read.
void TensorLedger::lock(const at::Tensor& tensor) {
  if (dependence_of(tensor).on_inputs && !backend_of(tensor.device()).is_lazy())
    locks_.set(storage_in(tensor), true);
}

}  // namespace firesteel::detail::exporting
