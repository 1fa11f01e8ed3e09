#include "firesteel/exporter/trace/memory_lock.h"

#include <ATen/core/Tensor.h>

#include <mutex>

#include "firesteel/graph/operators.h"

namespace firesteel::detail::exporting {
namespace {

// LibTorch's callbacks are plain functions. The mutex also guards the members of each.
struct AllMemoryLocks {
  std::mutex mutex;
  std::vector<MemoryLocks*> all;

  static AllMemoryLocks& get() {
    static auto* const instance = new AllMemoryLocks;
    return *instance;
  }
};

template <class Storage>
void set_locked(Storage& storage, [[maybe_unused]] bool is_locked) {
  if constexpr (requires { storage.clear_data_ptr_access_error_msg_(); }) {
    if (!is_locked) return storage.clear_data_ptr_access_error_msg_();
    storage.release_data_and_set_meta_custom_data_ptr_error_msg_(std::string(kLockedMemory));
  }
}

}  // namespace

MemoryLocks::MemoryLocks()
    : callback_(at::addGlobalCallback(at::RecordFunctionCallback(before_operator)
                                          .needsInputs(true)
                                          .scopes({at::RecordScope::FUNCTION}))) {
  const std::scoped_lock lock(AllMemoryLocks::get().mutex);
  AllMemoryLocks::get().all.push_back(this);
}

MemoryLocks::~MemoryLocks() {
  at::removeCallback(callback_);
  const std::scoped_lock lock(AllMemoryLocks::get().mutex);
  std::erase(AllMemoryLocks::get().all, this);
}

// Once another thread uses the memory, none is locked again.
void MemoryLocks::set(c10::StorageImpl& storage, bool is_locked) {
  const std::scoped_lock lock(AllMemoryLocks::get().mutex);
  if (is_locked ? opened_by_.empty() && locked_.insert(&storage).second
                : locked_.erase(&storage) > 0)
    set_locked(storage, is_locked);
}

std::string MemoryLocks::opened_by() const {
  const std::scoped_lock lock(AllMemoryLocks::get().mutex);
  return opened_by_;
}

std::unique_ptr<at::ObserverContext> MemoryLocks::before_operator(
    const at::RecordFunction& function) {
  const std::scoped_lock lock(AllMemoryLocks::get().mutex);
  for (MemoryLocks* locks : AllMemoryLocks::get().all) {
    if (locks->thread_ == std::this_thread::get_id()) continue;
    const c10::ArrayRef<c10::IValue> inputs(function.inputs().data(), function.inputs().size());
    for (const at::Tensor& tensor : graph::operands_in(inputs)) {
      c10::StorageImpl* storage =
          tensor.unsafeGetTensorImpl()->unsafe_storage().unsafeGetStorageImpl();
      if (locks->locked_.erase(storage) == 0) continue;
      set_locked(*storage, false);
      locks->opened_by_ = function.name();
    }
  }
  return nullptr;
}

}  // namespace firesteel::detail::exporting
