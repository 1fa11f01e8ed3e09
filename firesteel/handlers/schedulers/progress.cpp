#include "firesteel/handlers/schedulers/progress.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "firesteel/checkpoint/tracked_objects.h"
#include "firesteel/core/tensors/same_value.h"
#include "firesteel/distributed/ranks.h"
#include "firesteel/engine/access.h"
#include "firesteel/handlers/subjects/follow.h"

namespace firesteel::detail {
namespace {

// `saved` and `own` are schedules' states as two programs began. Where they differ, `own` holds,
// unless it is a value that was loaded from the checkpoint: one of `latest`.
Dict with_edited_starts(const Dict& state, const Dict& saved, const Dict& own,
                        const std::set<double>& latest, const std::string& key) {
  auto initial = state.get<std::vector<double>>("initial");
  const auto first = saved.get<std::vector<double>>("initial");
  const auto wanted = own.get<std::vector<double>>("initial");
  for (size_t i = 0; i < std::min({initial.size(), first.size(), wanted.size()}); ++i) {
    if (first[i] == wanted[i] || latest.contains(wanted[i])) continue;
    announce_edit(key, "the initial value", first[i], wanted[i]);
    initial[i] = wanted[i];
  }
  auto parts = state.get<std::vector<Dict>>("parts");
  const auto saved_parts = saved.get<std::vector<Dict>>("parts");
  const auto own_parts = own.get<std::vector<Dict>>("parts");
  for (size_t i = 0; i < std::min({parts.size(), saved_parts.size(), own_parts.size()}); ++i) {
    parts[i] = with_edited_starts(parts[i], saved_parts[i], own_parts[i], latest, key);
  }
  return {{"initial", initial}, {"parts", parts}};
}

}  // namespace

// The same in a resumed program: the option, which of the schedule's optimizers has it, and in
// which group.
std::string ScheduleProgress::name_of(const ParamSlot& slot) const {
  const auto optimizers = schedule->optimizers();
  return concat(slot.name, '/',
                std::find(optimizers.begin(), optimizers.end(), slot.id.first) - optimizers.begin(),
                '/', slot.id.second);
}

void ScheduleProgress::set(const ParamSlot& slot, double value) {
  if (!values_) return slot.set(value);
  const auto [entry, is_new] = values_->by_slot.try_emplace(slot.id);
  ScheduledValues::Last& last = entry->second;
  const double now = slot.get();
  const bool is_changed = !is_new && now != last.written && last.scheduled != 0;
  if (is_changed) last.scale = now / last.scheduled;
  slot.set(is_changed && value == last.scheduled ? now : value * last.scale);
  last.scheduled = value;
  last.written = slot.get();
}

void ScheduleProgress::apply(EngineBase* engine) {
  has_applied_ = true;
  schedule->adopt_new_groups();
  given_.clear();
  for (const auto& [slot, value] : schedule->at(current)) {
    given_.push_back(value);
    if (!std::isfinite(value))
      fail(name, "expected a finite ", slot->name, " at event ", current, ", got ", value);
    if (slot->set) {
      set(*slot, value);
    } else if (engine != nullptr) {
      engine->state().metrics[slot->name] = value;
    }
  }
}

void ScheduleProgress::attach(EngineBase& engine) {
  values_ = part_of<ScheduledValues>(engine);
  // The value may have been changed since the scheduler was made.
  schedule->for_each_slot([&](const ParamSlot& slot, double& initial) {
    if (!has_applied_ && !values_->by_slot.contains(slot.id)) initial = slot.get();
  });
}

void ScheduleProgress::start(EngineBase& engine) {
  const bool is_first = engine.state().iteration == 0 && (events == 0 || is_restarting(engine));
  if (is_first) {
    schedule->for_each_slot([&](const ParamSlot& slot, double& initial) {
      const auto entry = values_->by_slot.find(slot.id);
      if (entry == values_->by_slot.end()) return;
      ScheduledValues::Last& last = entry->second;
      if (events == 0 && slot.get() != last.written) last.chosen = slot.get();
      initial = last.chosen.value_or(initial);
      last.scale = 1;
      last.written = slot.get();
    });
    events = current = 0;
  } else if (loaded_) {
    restore_values(/*keeps_edits=*/true);
  }
  loaded_.reset();
  apply(&engine);
  if (const std::vector<double> saved = std::exchange(loaded_given_, {}); !is_first)
    announce_other_values(saved);
}

// A schedule's options are hidden in its formula, so an edit shows only in what it gives. Another
// machine's cosine may differ in the last digit.
void ScheduleProgress::announce_other_values(const std::vector<double>& saved) const {
  if (saved.size() != given_.size() || !distributed::is_main_process()) return;
  const auto [earlier, own] = std::ranges::mismatch(
      saved, given_, [](double a, double b) { return std::abs(a - b) <= 1e-9 * std::abs(a); });
  if (earlier == saved.end()) return;
  warn("'", name, "' gave ", *earlier, " for event ", current, " in the saved run, and gives ",
       *own, " in this program; the run goes on with the change");
}

Dict ScheduleProgress::state_dict() const {
  Value::List values;
  schedule->for_each_slot([&](const ParamSlot& slot, double /*initial*/) {
    if (!values_ || !values_->by_slot.contains(slot.id)) return;
    const ScheduledValues::Last& last = values_->by_slot.at(slot.id);
    values.emplace_back(Dict{{"slot", name_of(slot)},
                             {"scheduled", last.scheduled},
                             {"scale", last.scale},
                             {"written", last.written},
                             {"value", slot.get()}});
  });
  return {{"events", events},
          {"current", current},
          {"given", given_},
          {"schedule", schedule->state_dict()},
          {"values", std::move(values)}};
}

void ScheduleProgress::restore_values(bool keeps_edits) {
  schedule->adopt_new_groups();

  schedule->for_each_slot([&](const ParamSlot& slot, double /*initial*/) {
    if (!values_) return;
    const auto own = std::ranges::find_if(*loaded_, [&](const Value& one) {
      return one.as<Dict>().get<std::string>("slot") == name_of(slot);
    });
    if (own == loaded_->end()) {
      values_->by_slot.erase(slot.id);
      return;
    }
    const Dict& last = own->as<Dict>();
    if (keeps_edits && slot.get() != last.get<double>("value")) return;
    values_->by_slot[slot.id] = {last.get<double>("scheduled"), last.get<double>("scale"),
                                 last.get<double>("written")};
    slot.set(last.get<double>("value"));
  });
}

void ScheduleProgress::load_state_dict(const Dict& state) {
  const auto saved_events = state.get<int64_t>("events");
  const auto saved_current = state.get<int64_t>("current");
  require_at_least(name, "a saved index", std::min(saved_events, saved_current), 0);
  schedule->load_state_dict(state.get<Dict>("schedule"));
  events = saved_events;
  current = saved_current;
  loaded_given_ =
      state.contains("given") ? state.get<std::vector<double>>("given") : std::vector<double>();
  loaded_ = state.contains("values") ? state.get<Value::List>("values") : Value::List();
  finish_loading();
}

void ScheduleProgress::finish_loading() {
  restore_values();
  apply(nullptr);
}

std::optional<ScheduledRates::Rate> ScheduleProgress::rate_of(
    const torch::optim::Optimizer& optimizer, int64_t group) const {
  std::optional<ScheduledRates::Rate> rate;
  schedule->for_each_slot([&](const ParamSlot& slot, double initial) {
    const auto entry = values_->by_slot.find(slot.id);
    if (slot.id != slot_id(optimizer, Param::lr, group) || entry == values_->by_slot.end()) return;
    const ScheduledValues::Last& last = entry->second;
    const bool is_changed = slot.get() != last.written && last.scheduled != 0;
    rate = {initial, is_changed ? slot.get() / last.scheduled : last.scale};
  });
  return rate;
}

void track_progress(EngineBase& engine, const std::shared_ptr<ScheduleProgress>& progress) {
  std::string subject;
  progress->schedule->for_each_slot([&](const ParamSlot& slot, double /*initial*/) {
    if (subject.empty()) subject = slot.name;
  });
  Tracking tracking{.subject = [subject] { return subject; },
                    .after_load = [progress] { progress->finish_loading(); }};
  part_of<TrackedObjects>(engine)->rates.schedulers.emplace_back(
      std::bind_front(&ScheduleProgress::rate_of, progress));
  // One that is attached in mid-run starts from what the run has made of the value.
  if (!engine.is_running()) {
    tracking.settings = [progress] { return progress->schedule->state_dict(); };
    tracking.reconcile = [](Dict state, const Dict& saved, const Dict& own,
                            const std::string& key) {
      std::set<double> latest;
      for (const Value& last : state.get<Value::List>("values")) {
        latest.insert(last.as<Dict>().get<double>("value"));
      }
      const Value edited = with_edited_starts(state.get<Dict>("schedule"), saved, own, latest, key);
      if (!same_values(edited, state.at("schedule")))
        state.erase("given");  // It has been announced.
      state["schedule"] = edited;
      return state;
    };
  }
  track_state(engine, progress->name, progress, std::move(tracking));
}

}  // namespace firesteel::detail
