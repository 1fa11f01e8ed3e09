#include "firesteel/handlers/schedulers/scheduler.h"

#include <algorithm>
#include <cmath>

#include "firesteel/handlers/follow.h"
#include "firesteel/handlers/schedulers/schedule.h"

namespace firesteel {
namespace {

bool opens_something(const EventSet::Item& item) {
  return item.event == events::epoch_started || item.event == events::iteration_started ||
         item.event == events::get_batch_started || item.event == events::get_batch_completed ||
         item.event == events::gradients_ready || item.event == events::started;
}

detail::Formula formula_of(std::function<double(int64_t)> value) {
  if (!value) detail::fail("ParamScheduler", "expected a function, got none");
  return [value = std::move(value)](int64_t index, double /*initial*/) { return value(index); };
}

}  // namespace

struct ParamScheduler::Progress {
  std::string name;
  std::shared_ptr<detail::Schedule> schedule;
  int64_t events = 0;
  int64_t current = 0;  // The index whose values are in force.

  void apply(EngineBase* engine) const {
    for (const auto& [slot, value] : schedule->at(current)) {
      if (!std::isfinite(value)) {
        detail::fail(name, "expected a finite ", slot->name, " at event ", current, ", got ",
                     value);
      }
      if (slot->set) {
        slot->set(value);
      } else if (engine != nullptr) {
        engine->state().metrics[slot->name] = value;
      }
    }
  }

  Dict state_dict() const {
    return {{"events", events}, {"current", current}, {"schedule", schedule->state_dict()}};
  }

  void load_state_dict(const Dict& state) {
    const auto saved_events = state.get<int64_t>("events");
    const auto saved_current = state.get<int64_t>("current");
    detail::require_at_least(name, "a saved index", std::min(saved_events, saved_current), 0);
    schedule->load_state_dict(state.get<Dict>("schedule"));
    events = saved_events;
    current = saved_current;
    apply(nullptr);
  }
};

ParamScheduler::ParamScheduler(std::string name, std::shared_ptr<detail::Schedule> schedule)
    : progress_(std::make_shared<Progress>(Progress{std::move(name), std::move(schedule)})) {}

ParamScheduler::ParamScheduler(const ScheduledParam& param, std::function<double(int64_t)> value)
    : ParamScheduler("ParamScheduler",
                     detail::schedule_of(param.slots(), formula_of(std::move(value)))) {}

void ParamScheduler::attach(EngineBase& engine, const EventSet& on) const {
  const HandlerOptions options{.name = progress_->name};
  engine.track(options.name, progress_);
  progress_->apply(&engine);
  // Deferred, so that it follows any handler that loads the optimizer.
  const auto refresh = [progress = progress_](EngineBase& self) {
    self.defer([progress](EngineBase& later) { progress->apply(&later); }, progress->name);
  };
  engine.on(events::started, refresh, options);
  const bool before = std::ranges::all_of(on.items(), opens_something);
  const auto tick = [progress = progress_, before](EngineBase& self) {
    progress->current = before ? progress->events++ : ++progress->events;
    progress->apply(&self);
  };
  engine.on(on, tick, options);
  detail::warn_if_never_stepped(engine, on, options.name);
}

void ParamScheduler::operator()() const {
  progress_->current = progress_->events++;
  progress_->apply(nullptr);
}

int64_t ParamScheduler::event_index() const { return progress_->events; }

double ParamScheduler::value() const { return schedule()->at(progress_->current).front().value; }

std::vector<double> ParamScheduler::simulate_values(int64_t events) const {
  std::vector<double> values;
  for (const auto& row : simulate_groups(events)) values.push_back(row.front());
  return values;
}

std::vector<std::vector<double>> ParamScheduler::simulate_groups(int64_t events) const {
  detail::require_at_least(progress_->name, "a number of events", events, 0);
  std::vector<std::vector<double>> rows(events);
  for (int64_t index = 0; index < events; ++index) {
    for (const auto& setting : schedule()->at(index)) rows[index].push_back(setting.value);
  }
  return rows;
}

Dict ParamScheduler::state_dict() const { return progress_->state_dict(); }

void ParamScheduler::load_state_dict(const Dict& state) const { progress_->load_state_dict(state); }

const std::shared_ptr<detail::Schedule>& ParamScheduler::schedule() const {
  return progress_->schedule;
}

}  // namespace firesteel
