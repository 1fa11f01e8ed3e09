#pragma once

// Makes a read of a tensor's memory throw. LibTorch 2.11 cannot take such a lock off again, so with
// it nothing is locked.

#include <ATen/record_function.h>
#include <c10/core/StorageImpl.h>

#include <string_view>
#include <thread>
#include <unordered_set>

namespace firesteel::detail::exporting {

/// In the message of what a read of locked memory throws.
inline constexpr std::string_view kLockedMemory = "export_model has locked this tensor's memory";

/// The locks of the thread that made it. An operator on another thread opens those that it meets,
/// since an exception there would end the process.
class MemoryLocks {
 public:
  MemoryLocks();
  ~MemoryLocks();
  MemoryLocks(const MemoryLocks&) = delete;
  MemoryLocks& operator=(const MemoryLocks&) = delete;

  void set(c10::StorageImpl& storage, bool is_locked);
  /// The name of an operator that has opened one, or "".
  std::string opened_by() const;

 private:
  static std::unique_ptr<at::ObserverContext> before_operator(const at::RecordFunction& function);

  std::thread::id thread_ = std::this_thread::get_id();
  std::unordered_set<const c10::StorageImpl*> locked_;
  std::string opened_by_;
  at::CallbackHandle callback_;
};

}  // namespace firesteel::detail::exporting
