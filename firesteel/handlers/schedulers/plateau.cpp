#include "firesteel/handlers/schedulers/plateau.h"

#include <cmath>
#include <limits>

#include "firesteel/checkpoint/beginnings.h"
#include "firesteel/core/tensors/same_value.h"
#include "firesteel/engine/access.h"
#include "firesteel/engine/metric_names.h"
#include "firesteel/handlers/schedulers/schedule.h"
#include "firesteel/handlers/subjects/follow.h"
#include "firesteel/handlers/subjects/scoring.h"

namespace firesteel {
namespace {

constexpr const char* kPlateau = "ReduceLROnPlateauScheduler";

struct Plateau {
  PlateauOptions options;
  Goal goal = options.goal.value_or(Goal::minimize);
  double best = std::numeric_limits<double>::quiet_NaN();
  int64_t stalled = 0;
  int64_t cooling = 0;

  bool ends_with(double score) {
    const double margin = options.threshold * (options.relative ? std::abs(best) : 1);
    const bool improved = detail::improves_on(best, score, goal, margin);
    if (improved) best = score;
    stalled = improved || cooling > 0 ? 0 : stalled + 1;
    if (cooling > 0) --cooling;
    if (stalled <= options.patience) return false;
    stalled = 0;
    cooling = options.cooldown;
    return true;
  }

  double lowered(double value) const {
    const double lower = std::max(value * options.factor, options.min_lr);
    return value - lower > options.eps ? lower : value;
  }
};

}  // namespace

struct ReduceLROnPlateauScheduler::PlateauWatch {
  EngineRef trainer;
  ScheduledParam param;
  Score score;
  Plateau plateau;
  // The values before the first lowering and after the last, for a restart.
  std::vector<double> unlowered{};
  std::vector<double> lowered{};

  std::vector<double> values() const {
    std::vector<double> now;
    for (const detail::ParamSlot& slot : param.slots()) now.push_back(slot.get());
    return now;
  }

  void set(const std::vector<double>& values) const {
    const std::vector<detail::ParamSlot> slots = param.slots();
    for (size_t i = 0; i < std::min(slots.size(), values.size()); ++i) slots[i].set(values[i]);
  }

  // An optimizer that the trainer tracks restores its own values.
  bool restores_values() const {
    return !detail::EngineAccess::loop(trainer.get()).tracker.has_alias(param.optimizer());
  }

  void lower() {
    lowered = values();
    if (unlowered.size() < lowered.size())
      unlowered.insert(unlowered.end(), lowered.begin() + std::ssize(unlowered), lowered.end());
    for (double& value : lowered) value = plateau.lowered(value);
    set(lowered);
  }

  void restart() {
    if (values() == lowered) set(unlowered);
    plateau = {plateau.options, plateau.goal};
    unlowered.clear();
    lowered.clear();
  }

  Dict state_dict() const {
    return {{"best", plateau.best}, {"stalled", plateau.stalled}, {"cooling", plateau.cooling},
            {"values", values()},   {"unlowered", unlowered},     {"lowered", lowered}};
  }

  void load_state_dict(const Dict& state) {
    const auto numbers = [&](const char* key) {
      return state.contains(key) ? state.get<std::vector<double>>(key) : std::vector<double>();
    };
    plateau = {plateau.options, plateau.goal, state.get<double>("best"),
               state.get<int64_t>("stalled"), state.get<int64_t>("cooling")};
    unlowered = numbers("unlowered");
    lowered = numbers("lowered");
    if (restores_values()) set(numbers("values"));
  }

  Dict settings() const {
    const PlateauOptions& options = plateau.options;
    return {{"values", values()},
            {"factor", options.factor},
            {"threshold", options.threshold},
            {"relative", options.relative},
            {"cooldown", options.cooldown},
            {"min_lr", options.min_lr},
            {"eps", options.eps}};
  }

  Dict reconcile(Dict state, const Dict& saved, const Dict& own, const std::string& key) const {
    for (const auto& [option, value] : own) {
      if (option != "values" && !detail::same_values(saved.at(option), value))
        detail::announce_edit(key, option, saved.at(option), value);
    }
    auto now = state.get<std::vector<double>>("values");
    const auto first = saved.get<std::vector<double>>("values");
    const auto wanted = own.get<std::vector<double>>("values");
    for (size_t i = 0; restores_values() && i < std::min({now.size(), first.size(), wanted.size()});
         ++i) {
      const double edited = detail::edited_rate(now[i], first[i], wanted[i]);
      if (std::exchange(now[i], edited) != edited)
        detail::announce_edit(key, "the initial value", first[i], wanted[i]);
    }
    state["values"] = now;
    return state;
  }
};

ReduceLROnPlateauScheduler::ReduceLROnPlateauScheduler(EngineBase& trainer,
                                                       const ScheduledParam& param, Score score,
                                                       const PlateauOptions& options)
    : watch_(std::make_shared<PlateauWatch>(
          PlateauWatch{trainer, param, std::move(score), {options}})) {
  if (!(options.factor > 0 && options.factor < 1))
    detail::fail(kPlateau, "expected a factor between 0 and 1, got ", options.factor);
  if (!param.slots().front().set)
    detail::fail(
        kPlateau,
        "expected an optimizer or a function that sets the value, got an entry of the state");
  detail::require_at_least(kPlateau, "a patience", options.patience, 0);
  detail::require_at_least(kPlateau, "a threshold", options.threshold, 0);
  detail::require_at_least(kPlateau, "a cooldown", options.cooldown, 0);
  const auto watch = watch_;
  detail::track_state(
      trainer, kPlateau, watch,
      {.subject = [watch] { return watch->score.metric(); },
       .settings = [watch] { return watch->settings(); },
       .reconcile =
           [watch](Dict state, const Dict& saved, const Dict& own, const std::string& key) {
             return watch->reconcile(std::move(state), saved, own, key);
           }});
  const auto restart = [watch](const EngineBase& self) {
    if (detail::is_restarting(self)) watch->restart();
  };
  trainer.on(events::started, restart, {.name = kPlateau});
}

void ReduceLROnPlateauScheduler::attach(EngineBase& engine, const EventSet& on) const {
  engine.on(on, *this, {.name = kPlateau});
  detail::require_goal_at_start(kPlateau, watch_->trainer.get(), watch_->score, engine,
                                watch_->plateau.options.goal);
  if (const auto own =
          detail::part_of<detail::MetricNames>(engine)->goal_of(watch_->score.metric())) {
    watch_->plateau.goal = watch_->plateau.options.goal.value_or(*own);
  }
}

void ReduceLROnPlateauScheduler::operator()(const EngineBase& engine) const {
  PlateauWatch& watch = *watch_;
  const double score = detail::agreed_score(watch.score, engine,
                                            watch.trainer.expired() ? engine : watch.trainer.get());
  watch.plateau.goal =
      detail::goal_of(kPlateau, watch.score, engine, watch.plateau.options.goal, Goal::minimize);
  if (watch.plateau.ends_with(score)) watch.lower();
}

std::vector<double> ReduceLROnPlateauScheduler::simulate_values(
    const std::vector<double>& scores) const {
  Plateau plateau = watch_->plateau;
  double value = watch_->values().front();
  std::vector<double> values;
  for (const double score : scores) {
    if (plateau.ends_with(score)) value = plateau.lowered(value);
    values.push_back(value);
  }
  return values;
}

}  // namespace firesteel
