#pragma once

#include <atomic>
#include <cstdint>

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

/// Says, for as long as it lives, what this thread is doing. Reading a tensor cuts a deferred graph
/// in two, which deserves a warning in a step, and none in a handler or where it is by design.
class ActivityScope {
 public:
  enum Activity : uint8_t { other, step };

  explicit ActivityScope(Activity activity);
  ~ActivityScope();
  ActivityScope(const ActivityScope&) = delete;
  ActivityScope& operator=(const ActivityScope&) = delete;

  static Activity current();

 private:
  Activity outer_;
};

}  // namespace firesteel::detail
