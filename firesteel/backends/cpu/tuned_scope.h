#pragma once

#include <c10/core/DispatchKeySet.h>

#include "firesteel/core/thread_state.h"

namespace firesteel::detail::cpu {

/// Inside `TunedScope(true)`, this thread's CPU tensors take kept memory, and its matrix products
/// take the kernel that suits the processor. The innermost scope decides.
struct TunedScope : ThreadScope<&ThreadState::is_tuned> {
  using ThreadScope::ThreadScope;

  static bool active() { return current(); }
};

/// A tuned operator is registered for BackendSelect, the key just before every device's kernel. It
/// passes on a call that it does not take with `redispatch(keys & kBackends, ...)`.
inline constexpr c10::DispatchKeySet kBackends(c10::DispatchKeySet::FULL_AFTER,
                                               c10::DispatchKey::BackendSelect);

}  // namespace firesteel::detail::cpu
