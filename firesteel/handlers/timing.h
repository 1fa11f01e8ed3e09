#pragma once

#include <chrono>
#include <memory>

#include "firesteel/engine/engine_base.h"

namespace firesteel {

/// Terminates the engine once `limit` has passed since this was made. It is a limit for one
/// process, such as a job's time slot, so a resumed run has all of it again.
class FIRESTEEL_API TimeLimit {
 public:
  explicit TimeLimit(std::chrono::duration<double> limit = std::chrono::hours(8));

  void attach(EngineBase& engine, const EventSet& on = events::iteration_completed) const;
  void operator()(EngineBase& engine) const;

 private:
  std::chrono::duration<double> limit_;
  std::chrono::steady_clock::time_point since_ = std::chrono::steady_clock::now();
};

struct TimerEvents {
  /// `started` resets the timer for a new run, and resumes it for one that goes on.
  EventSet start = events::started;
  EventSet pause = events::completed;
  EventSet resume;
  EventSet step;
};

/// A stopwatch for the host's time, which runs from when it is made. Copies share their state.
class FIRESTEEL_API Timer {
 public:
  /// With `average`, the value is the time for each `step`.
  explicit Timer(bool average = false);

  /// Also saves the time with the engine's state.
  void attach(EngineBase& engine, const TimerEvents& on = {}) const;

  /// Starts again from 0, running.
  void reset() const;
  void pause() const;
  void resume() const;
  void step() const;
  /// In seconds.
  double value() const;
  int64_t step_count() const;

 private:
  struct Stopwatch;
  std::shared_ptr<Stopwatch> watch_;
};

}  // namespace firesteel
