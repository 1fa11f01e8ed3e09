#include "firesteel/handlers/follow.h"

#include <algorithm>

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

}  // namespace firesteel::detail
