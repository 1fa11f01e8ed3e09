#include "firesteel/engine/dispatcher.h"

#include <c10/util/ScopeExit.h>

#include <algorithm>

#include "firesteel/core/step_boundary.h"

namespace firesteel::detail {

Dispatcher::Dispatcher(StateBase& state)
    : state_(state), slots_(static_cast<size_t>(BuiltIn::count)) {}

Dispatcher::Slot& Dispatcher::slot(Event event) {
  if (event.id() >= slots_.size()) slots_.resize(event.id() + 1);
  slots_[event.id()].event = event;
  return slots_[event.id()];
}

void Dispatcher::add(const EventSet& events, const std::shared_ptr<Handler>& handler) {
  for (const auto& [event, filters] : events.items()) {
    Slot& target = slot(event);
    Bindings bindings = target.bindings ? *target.bindings : Bindings();
    const auto later = std::ranges::find_if(
        bindings, [&](const Binding& other) { return other.handler->order > handler->order; });
    bindings.insert(later, {handler, std::make_shared<std::vector<EventSet::Filter>>(filters)});
    replace(target, std::move(bindings));
  }
}

void Dispatcher::replace(Slot& slot, Bindings bindings) {
  std::erase_if(bindings, [](const Binding& binding) { return binding.handler->removed; });
  if (depth_ > 0) retired_.push_back(slot.bindings);
  slot.bindings = bindings.empty() ? nullptr : std::make_shared<Bindings>(std::move(bindings));
}

void Dispatcher::add_observer(std::shared_ptr<EngineObserver> observer) {
  if (!observer) fail("Engine::add_observer", "expected an observer, got a null pointer");
  observers_.push_back(std::move(observer));
}

void Dispatcher::advance(Event event) {
  if (event == events::optimizer_stepped) {
    ++state_.optimizer_steps;
  } else if (event == events::step_skipped) {
    ++state_.skipped_steps;
  } else {
    ++slot(event).count;
  }
}

int64_t Dispatcher::count(Event event) const {
  if (event.id() <= events::completed.id()) return state_.epoch;
  if (event.id() <= events::iteration_completed.id()) return state_.iteration;
  if (event == events::optimizer_stepped) return state_.optimizer_steps;
  if (event == events::step_skipped) return state_.skipped_steps;
  return event.id() < slots_.size() ? slots_[event.id()].count : 0;
}

void Dispatcher::call_handlers(EngineBase& engine, Event event) {
  std::optional<ActivityScope> in_handler;  // Only a deferred back end asks.
  if (has_step_boundary_hook()) in_handler.emplace(ActivityScope::other);
  ++depth_;
  const auto leave = c10::make_scope_exit([this] {
    if (--depth_ == 0) retired_.clear();
  });
  bool found_removed = false;
  for (const Binding& binding : *slots_[event.id()].bindings) {
    Handler& handler = *binding.handler;
    found_removed |= handler.removed;
    if (handler.removed) continue;
    const Span span{Span::Kind::handler, handler.name, event};
    try {
      const int64_t now = count(event);
      const auto passes = [&](const EventSet::Filter& filter) { return filter(engine, now); };
      if (!std::ranges::all_of(*binding.filters, passes)) continue;
    } catch (...) {
      blame(span);
    }
    last_event_ = event;
    guarded(span, [&] { handler.call(engine); });
  }
  Slot& current = slots_[event.id()];
  if (found_removed && current.bindings) replace(current, *current.bindings);
}

void Dispatcher::blame(const Span& span) {
  const std::exception_ptr thrown = std::current_exception();
  // A handler that the step fired has been named already.
  if (thrown == blamed_) throw;
  std::exception_ptr cause = thrown;
  try {
    throw;
  } catch (const EngineError& inner) {
    cause = inner.cause();
  } catch (...) {  // NOLINT(bugprone-empty-catch): any other error is its own cause.
  }
  const int64_t iteration = state_.iteration + (span.kind == Span::Kind::data ? 1 : 0);
  const std::string who = span.kind == Span::Kind::handler
                              ? concat("handler '", span.name, "' on ", span.event.name())
                              : concat("the ", span.name);
  blamed_ = std::make_exception_ptr(
      EngineError(concat("Engine: ", who, " failed at iteration ", iteration, " (epoch ",
                         state_.epoch, "): ", message_of(thrown)),
                  cause, iteration));
  std::rethrow_exception(blamed_);
}

Dict Dispatcher::counts() const {
  Dict counts;
  for (const Slot& slot : slots_) {
    if (slot.count > 0) counts[slot.event.name()] = slot.count;
  }
  return counts;
}

void Dispatcher::set_counts(const Dict& counts) {
  for (Slot& slot : slots_) slot.count = 0;
  for (const auto& [name, count] : counts) slot(Event(name)).count = count.as<int64_t>(name);
}

}  // namespace firesteel::detail
