#pragma once

#include "firesteel/core/thread_state.h"

namespace firesteel::detail::cpu {

/// Inside `TunedScope(true)`, this thread's CPU tensors take kept memory, and its matrix products
/// take the kernel that suits the processor. The innermost scope decides.
struct TunedScope : ThreadScope<&ThreadState::is_tuned> {
  using ThreadScope::ThreadScope;

  static bool active() { return current(); }
};

}  // namespace firesteel::detail::cpu
