#pragma once

#include <memory>

#include "firesteel/engine/engine_base.h"

namespace firesteel {

namespace detail {
class SignalWatch;

/// Whether a signal is ending a run that `stop_on_signal` watches.
bool is_stopping_on_signal();
}  // namespace detail

/// Tells which signal `stop_on_signal` caught. Watching goes on even if the handle is dropped.
class FIRESTEEL_API SignalHandle {
 public:
  explicit SignalHandle(std::shared_ptr<detail::SignalWatch> watch) : watch_(std::move(watch)) {}

  /// The signal that came during the current or last run, or 0.
  int signal() const;

 private:
  std::shared_ptr<detail::SignalWatch> watch_;
};

/// While the engine runs, SIGTERM and SIGINT make it finish the iteration and terminate, at which
/// `save_and_resume` saves. A second SIGINT ends the process at once. Between runs the process has
/// its own signal handlers back.
FIRESTEEL_API SignalHandle stop_on_signal(EngineBase& engine);

}  // namespace firesteel
