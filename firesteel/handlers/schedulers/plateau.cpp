#include "firesteel/handlers/schedulers/plateau.h"

#include <cmath>
#include <limits>

#include "firesteel/handlers/follow.h"
#include "firesteel/handlers/schedulers/schedule.h"

namespace firesteel {
namespace {

constexpr const char* kPlateau = "ReduceLROnPlateauScheduler";

struct Plateau {
  PlateauOptions options;
  double best = std::numeric_limits<double>::quiet_NaN();
  int64_t stalled = 0;
  int64_t cooling = 0;

  bool ends_with(double score) {
    const double margin = options.threshold * (options.relative ? std::abs(best) : 1);
    const bool improved = detail::improves_on(best, score, options.goal, margin);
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

struct ReduceLROnPlateauScheduler::Watch {
  std::vector<detail::ParamSlot> slots;
  Score score;
  Plateau plateau;

  Dict state_dict() const {
    std::vector<double> values;
    values.reserve(slots.size());
    for (const detail::ParamSlot& slot : slots) values.push_back(slot.get());
    return {{"best", plateau.best},
            {"stalled", plateau.stalled},
            {"cooling", plateau.cooling},
            {"values", values}};
  }

  void load_state_dict(const Dict& state) {
    const auto values = state.get<std::vector<double>>("values");
    if (values.size() != slots.size())
      detail::fail(kPlateau, "expected the state of ", slots.size(), " parameter groups, got ",
                   values.size());
    plateau = {plateau.options, state.get<double>("best"), state.get<int64_t>("stalled"),
               state.get<int64_t>("cooling")};
    for (size_t i = 0; i < slots.size(); ++i) slots[i].set(values[i]);
  }
};

ReduceLROnPlateauScheduler::ReduceLROnPlateauScheduler(EngineBase& trainer,
                                                       const ScheduledParam& param, Score score,
                                                       const PlateauOptions& options)
    : watch_(std::make_shared<Watch>(Watch{param.slots(), std::move(score), {options}})) {
  if (!(options.factor > 0 && options.factor < 1))
    detail::fail(kPlateau, "expected a factor between 0 and 1, got ", options.factor);
  if (!param.slots().front().set)
    detail::fail(
        kPlateau,
        "expected an optimizer or a function that sets the value, got an entry of the state");
  detail::require_at_least(kPlateau, "a patience", options.patience, 0);
  detail::require_at_least(kPlateau, "a threshold", options.threshold, 0);
  detail::require_at_least(kPlateau, "a cooldown", options.cooldown, 0);
  trainer.track(kPlateau, watch_);
}

void ReduceLROnPlateauScheduler::attach(EngineBase& engine, const EventSet& on) const {
  engine.on(on, *this, {.name = kPlateau});
}

void ReduceLROnPlateauScheduler::operator()(const EngineBase& engine) const {
  if (!watch_->plateau.ends_with(watch_->score(engine))) return;
  for (const detail::ParamSlot& slot : watch_->slots) slot.set(watch_->plateau.lowered(slot.get()));
}

std::vector<double> ReduceLROnPlateauScheduler::simulate_values(
    const std::vector<double>& scores) const {
  Plateau plateau = watch_->plateau;
  double value = watch_->slots.front().get();
  std::vector<double> values;
  for (const double score : scores) {
    if (plateau.ends_with(score)) value = plateau.lowered(value);
    values.push_back(value);
  }
  return values;
}

}  // namespace firesteel
