#include "firesteel/handlers/early_stopping.h"

#include <cmath>
#include <limits>

#include "firesteel/engine/access.h"
#include "firesteel/handlers/schedulers/schedule.h"
#include "firesteel/handlers/subjects/follow.h"
#include "firesteel/handlers/subjects/scoring.h"

namespace firesteel {
namespace {

constexpr const char* kEarlyStopping = "EarlyStopping";
constexpr double kNoScore = std::numeric_limits<double>::quiet_NaN();

}  // namespace

struct EarlyStopping::Patience {
  EngineRef trainer;
  Score score;
  EarlyStoppingOptions options;
  double best = kNoScore;
  int64_t counter = 0;
  bool loaded = false;
  Value maximized{};  // Which way `best` is best, once that is known.

  Dict state_dict() const {
    return {{"best_score", best}, {"counter", counter}, {"maximized", maximized}};
  }

  void load_state_dict(const Dict& state) {
    const auto saved_best = state.get<double>("best_score");
    counter = state.get<int64_t>("counter");
    best = saved_best;
    maximized = state.contains("maximized") ? state.at("maximized") : Value();
    loaded = true;
  }
};

EarlyStopping::EarlyStopping(EngineBase& trainer, Score score, const EarlyStoppingOptions& options)
    : watch_(std::make_shared<Patience>(Patience{trainer, std::move(score), options})) {
  detail::require_at_least(kEarlyStopping, "a patience", options.patience, 1);
  detail::require_at_least(kEarlyStopping, "a min_delta", options.min_delta, 0);
  detail::track_state(trainer, kEarlyStopping, watch_,
                      {.subject = [name = watch_->score.metric()] { return name; },
                       .settings =
                           [options] {
                             return Dict{{"min_delta", options.min_delta},
                                         {"relative", options.relative},
                                         {"cumulative_delta", options.cumulative_delta}};
                           }});
  detail::on_new_run(trainer, [self = *this] { self.reset(); }, kEarlyStopping);
  // A run that was saved after its patience ran out has no more to do.
  const auto stay_stopped = [watch = watch_](EngineBase& self) {
    if (std::exchange(watch->loaded, false) && watch->counter >= watch->options.patience)
      self.terminate();
  };
  trainer.on(events::started, stay_stopped, {kEarlyStopping, Order::last});
}

void EarlyStopping::attach(EngineBase& engine, const EventSet& on) const {
  engine.on(on, *this, {.name = kEarlyStopping});
  detail::require_goal_at_start(kEarlyStopping, watch_->trainer.get(), watch_->score, engine,
                                watch_->options.goal);
}

void EarlyStopping::operator()(const EngineBase& engine) const {
  Patience& watch = *watch_;
  const EarlyStoppingOptions& options = watch.options;
  const double score = detail::agreed_score(watch.score, engine, watch.trainer.get());
  const Goal goal =
      detail::goal_of(kEarlyStopping, watch.score, engine, options.goal, Goal::maximize);
  if (!watch.maximized.is_null() && watch.maximized.as<bool>() != (goal == Goal::maximize)) {
    detail::announce_edit(kEarlyStopping, "maximizing", watch.maximized, goal == Goal::maximize);
    reset();
  }
  watch.maximized = goal == Goal::maximize;
  const double margin = options.min_delta * (options.relative ? std::abs(watch.best) : 1);
  const bool improved = detail::improves_on(watch.best, score, goal, margin);
  if (improved || (!options.cumulative_delta && detail::improves_on(watch.best, score, goal, 0)))
    watch.best = score;
  watch.counter = improved ? 0 : watch.counter + 1;
  if (watch.counter >= options.patience) watch.trainer.get().terminate();
}

std::optional<double> EarlyStopping::best_score() const {
  return std::isnan(watch_->best) ? std::nullopt : std::optional(watch_->best);
}

int64_t EarlyStopping::counter() const { return watch_->counter; }

void EarlyStopping::reset() const {
  watch_->best = kNoScore;
  watch_->counter = 0;
}

}  // namespace firesteel
