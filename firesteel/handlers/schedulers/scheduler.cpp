#include "firesteel/handlers/schedulers/scheduler.h"

#include <algorithm>
#include <cmath>

#include "firesteel/handlers/schedulers/progress.h"
#include "firesteel/handlers/subjects/follow.h"
#include "firesteel/optim/optimizer_ref.h"

namespace firesteel {
namespace {

bool opens_something(const EventSet::Item& item) {
  return item.event == events::epoch_started || item.event == events::iteration_started ||
         item.event == events::get_batch_started || item.event == events::get_batch_completed ||
         item.event == events::gradients_ready || item.event == events::started;
}

detail::Subject subject_of(const std::vector<const torch::optim::Optimizer*>& optimizers) {
  if (optimizers.empty()) return {};
  // Several optimizers under one schedule take their steps together, so the first one's are
  // counted.
  const torch::optim::Optimizer* first = optimizers[0];
  return {[first](const torch::optim::Optimizer& optimizer) { return &optimizer == first; },
          [first] { return parameters_of(*first); }};
}

detail::Formula formula_of(std::function<double(int64_t)> value) {
  if (!value) detail::fail("ParamScheduler", "expected a function, got none");
  return [value = std::move(value)](int64_t index, double /*initial*/) { return value(index); };
}

}  // namespace

ParamScheduler::ParamScheduler(std::string name, std::shared_ptr<detail::Schedule> schedule)
    : progress_(std::make_shared<detail::ScheduleProgress>(std::move(name), std::move(schedule))) {}

ParamScheduler::ParamScheduler(const ScheduledParam& param, std::function<double(int64_t)> value)
    : ParamScheduler("ParamScheduler", detail::schedule_of(param, formula_of(std::move(value)))) {}

void ParamScheduler::attach(EngineBase& engine, const EventSet& on) const {
  const HandlerOptions options{.name = progress_->name};
  progress_->attach(engine);
  detail::track_progress(engine, progress_);
  progress_->apply(&engine);
  const auto start = [progress = progress_](EngineBase& self) {
    self.defer([progress](EngineBase& later) { progress->start(later); }, progress->name);
  };
  engine.on(events::started, start, options);
  const auto has_new_groups = [schedule = schedule()](const EngineBase& /*engine*/,
                                                      int64_t /*count*/) {
    return schedule->adopt_new_groups();
  };
  engine.on(events::iteration_started.when(has_new_groups),
            [progress = progress_](EngineBase& self) { progress->apply(&self); },
            {options.name, Order::last});
  const bool before = std::ranges::all_of(on.items(), opens_something);
  const auto tick = [progress = progress_, before](EngineBase& self) {
    progress->current = before ? progress->events++ : ++progress->events;
    progress->apply(&self);
  };
  detail::follow(engine, on, subject_of(schedule()->optimizers()), options.name, tick);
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
