#pragma once

// The child of a `fork` has copies of its parent's objects, and none of its threads.

#include <future>
#include <memory>
#include <utility>

namespace firesteel::detail {

/// The process in which it was made. Asking costs no system call.
class HomeProcess {
 public:
  HomeProcess() : generation_(generation()) {}

  /// False in a forked child.
  bool is_here() const { return generation_ == generation(); }

 private:
  static int generation();

  int generation_;
};

/// As `std::make_shared`, for an object whose destructor waits for a thread or writes a file. It is
/// destroyed only in the process that its `home()` names, and a child's copy is left as it is.
template <class T, class... Arguments>
std::shared_ptr<T> make_for_this_process(Arguments&&... arguments) {
  return {new T(std::forward<Arguments>(arguments)...), [](T* object) {
            if (object->home().is_here()) delete object;
          }};
}

/// Holds the future of a thread's work. In a forked child, where that work would never end, it is
/// empty.
class BackgroundWork {
 public:
  BackgroundWork() = default;
  BackgroundWork(const BackgroundWork&) = delete;
  BackgroundWork& operator=(const BackgroundWork&) = delete;
  ~BackgroundWork() { future(); }

  std::future<void>& future() {
    if (!home_.is_here()) {
      std::construct_at(&future_);  // Its destructor would wait.
      home_ = {};
    }
    return future_;
  }

 private:
  HomeProcess home_;
  std::future<void> future_;
};

}  // namespace firesteel::detail
