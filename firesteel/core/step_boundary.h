#pragma once

#include <atomic>

#include "firesteel/core/thread_state.h"

// Lets a back end that defers work learn where iterations begin and end, while neither it nor the
// engine knows the other.

namespace firesteel::detail {

/// What the back end does for each of the three functions below.
struct StepHooks {
  void (*mark_step_boundary)();
  void (*begin_training_step)();
  void (*throw_deferred_errors)();
};

// In the header, since the engine asks several times in each iteration. So only the library's own
// source files can use it: a program would get a copy of its own.
inline std::atomic<const StepHooks*> step_hooks{nullptr};

inline bool has_step_boundary_hook() { return step_hooks.load() != nullptr; }

/// Launches the work that has been deferred, and does not wait for it.
inline void mark_step_boundary() {
  if (const StepHooks* const hooks = step_hooks.load()) hooks->mark_step_boundary();
}

/// Call it before a training step's forward pass. It marks a boundary if another step has begun
/// since the last one. So several steps in one iteration are a program each, and a lone step shares
/// its program with the iteration's handlers.
inline void begin_training_step() {
  if (const StepHooks* const hooks = step_hooks.load()) hooks->begin_training_step();
}

/// Throws an error that the device finds in work that this thread has deferred, such as a label out
/// of range. It waits for the device only if that work had such a check.
inline void throw_deferred_errors() {
  if (const StepHooks* const hooks = step_hooks.load()) hooks->throw_deferred_errors();
}

/// Says, for as long as it lives, whether this thread is in a step. Put `ActivityScope::other`
/// around code that reads a tensor on purpose, so that XLA does not warn of the read.
struct ActivityScope : ThreadScope<&ThreadState::activity> {
  using ThreadScope::ThreadScope;
  using enum ThreadActivity;
};

}  // namespace firesteel::detail
