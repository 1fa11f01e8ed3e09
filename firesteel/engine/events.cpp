#include "firesteel/engine/events.h"

#include <algorithm>
#include <deque>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>

#include "firesteel/core/error.h"
#include "firesteel/engine/access.h"

namespace firesteel {
namespace {

/// Names by id. It only grows, so the views that it hands out stay valid.
struct EventNames {
  std::mutex mutex;
  std::deque<std::string> names{"started",
                                "epoch_started",
                                "epoch_completed",
                                "completed",
                                "get_batch_started",
                                "get_batch_completed",
                                "iteration_started",
                                "iteration_completed",
                                "dataloader_stop_iteration",
                                "terminate_single_epoch",
                                "terminate",
                                "interrupt",
                                "exception_raised",
                                "gradients_ready",
                                "optimizer_stepped",
                                "step_skipped"};
  std::unordered_map<std::string_view, uint32_t> ids;

  EventNames() {
    for (const std::string& name : names) ids.emplace(name, ids.size());
  }
};

EventNames& event_names() {
  static EventNames all;
  return all;
}

uint32_t id_of(std::string_view name) {
  if (name.empty()) detail::fail("Event", "expected a name, got an empty string");
  auto& [mutex, names, ids] = event_names();
  const std::scoped_lock lock(mutex);
  if (!ids.contains(name)) ids.emplace(names.emplace_back(name), ids.size());
  return ids.at(name);
}

void require_at_least(std::string_view filter, int64_t count, int64_t least) {
  if (count < least) detail::fail(filter, "expected a count of at least ", least, ", got ", count);
}

}  // namespace

Event::Event(std::string_view name) : id_(id_of(name)) {}

std::string_view Event::name() const {
  auto& [mutex, names, ids] = event_names();
  const std::scoped_lock lock(mutex);
  return names[id_];
}

EventSet operator|(const EventSet& a, const EventSet& b) {
  auto items = a.items();
  items.insert(items.end(), b.items().begin(), b.items().end());
  return EventSet(std::move(items));
}

namespace detail {

template <class Self>
EventSet Filterable<Self>::when(const EventSet::Filter& predicate) const {
  if (!predicate) fail("Event::when", "expected a predicate, got an empty function");
  auto items = EventSet(static_cast<const Self&>(*this)).items();
  for (auto& item : items) item.filters.push_back(predicate);
  return EventSet(std::move(items));
}

template <class Self>
EventSet Filterable<Self>::every(int64_t count) const {
  require_at_least("Event::every", count, 1);
  return when([count](const EngineBase&, int64_t now) { return now % count == 0; });
}

template <class Self>
EventSet Filterable<Self>::every(std::chrono::duration<double> period) const {
  using Clock = std::chrono::steady_clock;
  if (!(period.count() > 0)) {
    fail("Event::every", "expected a period above 0 seconds, got ", period.count());
  }
  return when([period, last = std::optional<Clock::time_point>()](const EngineBase& engine,
                                                                  int64_t) mutable {
    const auto now = EngineAccess::loop(engine).decides_with_others() ? agreed_now() : Clock::now();
    if (!last) last = now;
    if (now - *last < period) return false;
    last = now;
    return true;
  });
}

template <class Self>
EventSet Filterable<Self>::once(int64_t count) const {
  return once(std::vector{count});
}

template <class Self>
EventSet Filterable<Self>::once(std::vector<int64_t> counts) const {
  if (counts.empty()) fail("Event::once", "expected at least one count, got none");
  std::sort(counts.begin(), counts.end());
  require_at_least("Event::once", counts.front(), 1);
  return when([counts = std::move(counts)](const EngineBase&, int64_t now) {
    return std::binary_search(counts.begin(), counts.end(), now);
  });
}

template <class Self>
EventSet Filterable<Self>::before(int64_t count) const {
  require_at_least("Event::before", count, 0);
  return when([count](const EngineBase&, int64_t now) { return now < count; });
}

template <class Self>
EventSet Filterable<Self>::after(int64_t count) const {
  require_at_least("Event::after", count, 0);
  return when([count](const EngineBase&, int64_t now) { return now > count; });
}

template class Filterable<Event>;
template class Filterable<EventSet>;

}  // namespace detail
}  // namespace firesteel
