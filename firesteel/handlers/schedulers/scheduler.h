#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "firesteel/engine/engine_base.h"
#include "firesteel/handlers/schedulers/param.h"

namespace firesteel {

namespace detail {
class Schedule;
class ScheduleProgress;
}  // namespace detail

/// Sets a value that is a function of the number of events so far. Copies share their state, and an
/// engine keeps a scheduler alive, so a temporary can be attached.
class FIRESTEEL_API ParamScheduler {
 public:
  /// A schedule of your own: the value for the event of that index, from 0.
  ParamScheduler(const ScheduledParam& param, std::function<double(int64_t index)> value);

  /// Sets the first value now and the next one after each event, and saves the state with the
  /// engine's. On `epoch_started` or `iteration_started`, the first value is used for the first
  /// epoch or iteration. Steps of other optimizers are not counted. If another handler changes the
  /// value, the rest of the schedule is multiplied by the same factor.
  void attach(EngineBase& engine, const EventSet& on = events::optimizer_stepped) const;
  /// For a loop with no engine: call it before each step. The first call sets the first value.
  void operator()() const;

  /// The events seen so far.
  int64_t event_index() const;
  /// The schedule's current value, for the first parameter group.
  double value() const;
  /// The values for the first `events` events, of the first parameter group. Nothing is changed.
  std::vector<double> simulate_values(int64_t events) const;
  /// As `simulate_values`, with a row for each event and a column for each number that is set.
  std::vector<std::vector<double>> simulate_groups(int64_t events) const;

  Dict state_dict() const;
  /// Also sets the value again.
  void load_state_dict(const Dict& state) const;

  /// For the library's own schedulers.
  ParamScheduler(std::string name, std::shared_ptr<detail::Schedule> schedule);
  const std::shared_ptr<detail::Schedule>& schedule() const;

 private:
  std::shared_ptr<detail::ScheduleProgress> progress_;
};

}  // namespace firesteel
