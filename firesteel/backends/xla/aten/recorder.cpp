#include "firesteel/backends/xla/aten/recorder.h"

#include <ATen/CPUGeneratorImpl.h>

#include <algorithm>

#include "firesteel/backends/xla/aten/storage.h"
#include "firesteel/backends/xla/lazy/constants.h"
#include "firesteel/backends/xla/runtime/faults.h"

namespace firesteel::detail::xla {

RandomKey::RandomKey(uint64_t bits)
    : low(input(static_cast<int64_t>(bits), c10::kUInt32)),
      high(input(static_cast<int64_t>(bits >> 32U), c10::kUInt32)) {}

RandomKey draw_key(const std::optional<at::Generator>& generator) {
  auto* const source = at::get_generator_or_default<at::CPUGeneratorImpl>(
      generator, at::detail::getDefaultCPUGenerator());
  const std::scoped_lock lock(source->mutex_);
  const uint64_t bits = source->random64();
  Recorder* const recorder = Recorder::current();
  return recorder != nullptr ? recorder->key_for(generator, bits) : RandomKey(bits);
}

Recorder::Recorder() {
  if (current_ != nullptr) fail("capture", "a step that is being captured cannot capture another");
  current_ = this;
}

const StorageContents& Recorder::contents_of(const at::Tensor& tensor) {
  const StorageCell& cell = cell_of(tensor);
  if (new_cells_.contains(&cell) || tensor.storage().nbytes() == 0) return cell.contents();
  RecordedSource*& source = source_of_[&cell];
  if (source == nullptr) {
    StorageContents held = cell.contents();
    if (!held.value.defined()) {
      const auto length = static_cast<int64_t>(tensor.storage().nbytes() / tensor.itemsize());
      held.value = zeros({length}, tensor.scalar_type());
    }
    // Two storages may hold one node now, and differ later.
    held.value =
        emit("stablehlo.optimization_barrier", held.value, held.value.dtype(), held.value.shape());
    const WeakOwner owner(tensor.is_view() ? tensor._base().getIntrusivePtr()
                                           : tensor.getIntrusivePtr());
    source = &sources.emplace_back(
        RecordedSource{view_like(tensor, tensor.storage()), std::move(held), owner});
  }
  return source->is_written ? cell.contents() : source->argument;
}

// Activation checkpointing rewinds the generator to draw a key again.
RandomKey Recorder::key_for(const std::optional<at::Generator>& generator, uint64_t bits) {
  const auto earlier = std::ranges::find(draws, bits, &Draw::bits);
  if (earlier != draws.end()) return earlier->key;
  return draws.emplace_back(Draw{generator, bits, RandomKey(bits)}).key;
}

void Recorder::note_write(const at::Tensor& tensor) {
  const StorageCell* const cell = &cell_of(tensor);
  if (const auto source = source_of_.find(cell); source != source_of_.end()) {
    source->second->is_written = true;
  } else if (is_in_made_.insert(tensor.storage().unsafeGetStorageImpl()).second) {
    made.push_back(tensor.storage().getWeakStorageImpl());
  }
}

void Recorder::note_read(const at::Tensor& tensor) {
  give_up(concat("it reads a tensor of shape ", tensor.sizes(),
                 " on the host (with item, cpu or the like)"));
}

void Recorder::note_check(const Lazy& bad, const char* source, const char* wanted) {
  fault = first_fault(fault.defined() ? fault : constant(0, c10::kInt), bad, source, wanted);
}

void Recorder::give_up(std::string reason) {
  if (obstacle.empty()) obstacle = std::move(reason);
}

}  // namespace firesteel::detail::xla
