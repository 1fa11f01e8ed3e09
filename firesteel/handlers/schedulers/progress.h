#pragma once

#include <map>
#include <optional>
#include <string>

#include "firesteel/checkpoint/beginnings.h"
#include "firesteel/engine/engine_base.h"
#include "firesteel/handlers/schedulers/schedule.h"

namespace firesteel::detail {

/// The value that an engine's schedulers last wrote to each option. If the option now holds
/// another, a plateau or a user's handler has changed it, and the rest of the schedule is
/// multiplied by the same factor.
struct ScheduledValues {
  struct Last {
    double scheduled = 0;
    double scale = 1;
    double written = 0;
    std::optional<double> chosen{};  ///< A value that the user set before the run.
  };

  std::map<std::pair<const void*, int64_t>, Last> by_slot;
};

/// Where a scheduler stands in its schedule.
class ScheduleProgress {
 public:
  ScheduleProgress(std::string name, std::shared_ptr<Schedule> schedule)
      : name(std::move(name)), schedule(std::move(schedule)) {}

  /// Sets the values of the index `current`. `engine` takes those that live in its metrics, and may
  /// be null.
  void apply(EngineBase* engine);
  void attach(EngineBase& engine);
  /// Call it after the handlers of `started`, which may have loaded or changed the optimizer.
  void start(EngineBase& engine);

  Dict state_dict() const;
  void load_state_dict(const Dict& state);
  /// Sets the loaded values again, over those of an optimizer that was loaded after it.
  void finish_loading();
  std::optional<ScheduledRates::Rate> rate_of(const torch::optim::Optimizer& optimizer,
                                              int64_t group) const;

  std::string name;
  std::shared_ptr<Schedule> schedule;
  int64_t events = 0;
  int64_t current = 0;  ///< The index whose values are in force.

 private:
  std::string name_of(const ParamSlot& slot) const;
  void set(const ParamSlot& slot, double value);
  void restore_values(bool keeps_edits = false);
  void announce_other_values(const std::vector<double>& saved) const;

  std::shared_ptr<ScheduledValues> values_;  // Null with no engine.
  bool has_applied_ = false;
  std::vector<double> given_;          // What the schedule gave for `current`.
  std::vector<double> loaded_given_;   // The same in a loaded state, until its run starts.
  std::optional<Value::List> loaded_;  // The values of a loaded state, until its run starts.
};

/// Makes `progress` part of the engine's saved state.
void track_progress(EngineBase& engine, const std::shared_ptr<ScheduleProgress>& progress);

}  // namespace firesteel::detail
