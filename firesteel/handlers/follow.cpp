#include "firesteel/handlers/follow.h"

#include <algorithm>
#include <cmath>

namespace firesteel::detail {

void warn_if_never_stepped(EngineBase& engine, const EventSet& on, const std::string& who) {
  if (std::ranges::count(on.items(), events::optimizer_stepped, &EventSet::Item::event) == 0)
    return;
  const auto check = [who](const EngineBase& self) {
    if (self.state().optimizer_steps + self.state().skipped_steps > 0) return;
    warn(who,
         " follows events::optimizer_stepped, which did not fire in the first epoch; fire it "
         "from your step, or attach to another event");
  };
  engine.on(events::epoch_completed.once(1), check, {.name = who, .order = Order::last});
}

void on_new_run(EngineBase& engine, std::function<void()> action, const std::string& who) {
  const auto if_new = [action = std::move(action)](const EngineBase& self) {
    if (self.state().iteration == 0) action();
  };
  engine.on(events::started, if_new, {.name = who});
}

bool improves_on(double best, double score, Goal goal, double margin) {
  if (std::isnan(best)) return !std::isnan(score);
  if (std::isinf(best)) margin = 0;
  return goal == Goal::maximize ? score > best + margin : score < best - margin;
}

}  // namespace firesteel::detail
