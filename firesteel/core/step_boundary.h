#pragma once

#include <atomic>

#include "firesteel/core/thread_state.h"

// Lets a back end that defers work learn where iterations begin and end, while neither it nor the
// engine knows the other.

namespace firesteel::detail {

// In the header, since the engine asks several times in each iteration.
inline std::atomic<void (*)()> step_boundary_hook{nullptr};

inline void set_step_boundary_hook(void (*hook)()) { step_boundary_hook.store(hook); }

inline bool has_step_boundary_hook() { return step_boundary_hook.load() != nullptr; }

/// Calls the hook, if there is one.
inline void mark_step_boundary() {
  if (const auto hook = step_boundary_hook.load(std::memory_order_acquire)) hook();
}

/// Says, for as long as it lives, whether this thread is in a step. Put `ActivityScope::other`
/// around code that reads a tensor on purpose, so that XLA does not warn of the read.
struct ActivityScope : ThreadScope<&ThreadState::activity> {
  using ThreadScope::ThreadScope;
  using enum ThreadActivity;
};

}  // namespace firesteel::detail
