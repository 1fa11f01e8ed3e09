#pragma once

// State that belongs to a call stack, and that no argument can carry: the code that asks is called
// by LibTorch's dispatcher or allocator, or by a user's function in between.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

namespace firesteel {
class EngineBase;
}  // namespace firesteel

namespace firesteel::detail {

struct LastWrite;
class OpenWindow;

enum class ThreadActivity : uint8_t { other, step };

/// What one thread is in the middle of. A new thread starts with the defaults. Set a member with a
/// ThreadScope, so that it is put back when an exception passes.
struct ThreadState {
  /// `step` while an engine's step runs. It is `other` again in a handler, and where the library
  /// reads a tensor on purpose. XLA warns of a read only in a step, whose program the read splits.
  ThreadActivity activity = ThreadActivity::other;
  /// Runs are trials, such as a sweep of learning rates: their handlers do not resume, save or log.
  bool in_trial = false;
  /// CPU tensors take memory that is kept between steps, and operators take Firesteel's kernels.
  bool is_tuned = false;
  /// How many calls that recurse over a Value are open. NestingGuard counts them.
  size_t value_depth = 0;
  /// The engine whose step or handler runs all the others, or null if none runs.
  EngineBase* outermost_engine = nullptr;
};

/// The calling thread's state.
ThreadState& thread_state();

/// What a thread has begun in one call and must find again in a later one. It is apart from
/// ThreadState, which has no destructor so that the allocator can read it while a thread ends.
struct ThreadWork {
  /// The windows in which this thread's accumulators are adding up gradients.
  std::vector<std::weak_ptr<OpenWindow>> open_windows;
  /// The checkpoint write that this thread began last, which its next one waits for.
  std::shared_ptr<LastWrite> last_write;
};

/// The calling thread's unfinished work.
ThreadWork& thread_work();

/// Sets one member of this thread's state for as long as it lives, and then puts the old value
/// back:
///
///     const ThreadScope<&ThreadState::in_trial> trial(true);
template <auto Member>
class ThreadScope {
 public:
  using Setting = std::remove_cvref_t<decltype(ThreadState{}.*Member)>;

  explicit ThreadScope(Setting value)
      : member_(thread_state().*Member), outer_(std::exchange(member_, value)) {}
  ~ThreadScope() { member_ = outer_; }
  ThreadScope(const ThreadScope&) = delete;
  ThreadScope& operator=(const ThreadScope&) = delete;

  static Setting current() { return thread_state().*Member; }

 private:
  Setting& member_;
  Setting outer_;
};

}  // namespace firesteel::detail
