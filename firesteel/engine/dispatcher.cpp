#include "firesteel/engine/dispatcher.h"

#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <bit>

#include "firesteel/core/step_boundary.h"

namespace firesteel::detail {

namespace {

// The others fire again when a later run starts and ends.
bool is_inside_run(Event event) {
  return event != events::started && event != events::completed && event != events::terminate &&
         event != events::interrupt && event != events::exception_raised;
}

}  // namespace

Dispatcher::Dispatcher(StateBase& state)
    : state_(state), slots_(static_cast<size_t>(BuiltIn::count)) {}

Dispatcher::EventSlot& Dispatcher::slot(Event event) {
  if (event.id() >= slots_.size()) slots_.resize(event.id() + 1);
  slots_[event.id()].event = event;
  return slots_[event.id()];
}

void Dispatcher::add(const EventSet& events, const std::shared_ptr<Handler>& handler) {
  for (const auto& [event, filters] : events.items()) {
    EventSlot& target = slot(event);
    target.bindings[static_cast<size_t>(handler->order)].push_back(
        {handler, std::make_shared<std::vector<EventSet::Filter>>(filters)});
    forget_order(target);
    if (std::has_single_bit(++target.size)) drop_removed(target);
  }
}

std::vector<Dispatcher::Binding> Dispatcher::in_order(const EventSlot& slot) {
  std::vector<Binding> all;
  for (const std::vector<Binding>& part : slot.bindings)
    all.insert(all.end(), part.begin(), part.end());
  return all;
}

void Dispatcher::forget_order(EventSlot& slot) {
  if (depth_ > 0 && slot.ordered) retired_.push_back(std::move(slot.ordered));
  slot.ordered.reset();
}

void Dispatcher::drop_removed(EventSlot& slot) {
  forget_order(slot);
  for (std::vector<Binding>& bindings : slot.bindings) {
    slot.size -=
        std::erase_if(bindings, [](const Binding& binding) { return binding.handler->removed; });
  }
}

void Dispatcher::add_observer(std::shared_ptr<EngineObserver> observer) {
  if (!observer) fail("Engine::add_observer", "expected an observer, got a null pointer");
  observers_.push_back(std::move(observer));
}

void Dispatcher::advance(Event event) {
  updates_ += event == events::gradients_ready || event == events::optimizer_stepped ||
                      event == events::step_skipped
                  ? 1
                  : 0;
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

void Dispatcher::fire_for(EngineBase& engine, Event event,
                          const torch::optim::Optimizer* optimizer) {
  const auto restore = c10::make_scope_exit(
      [this, outer = std::exchange(optimizer_, optimizer)] { optimizer_ = outer; });
  fire(engine, event);
}

void Dispatcher::call_handlers(EngineBase& engine, Event event) {
  std::optional<ActivityScope> in_handler;  // Only a deferred back end asks.
  if (has_step_boundary_hook()) in_handler.emplace(ActivityScope::other);
  ++depth_;
  const auto leave = c10::make_scope_exit([this] {
    if (--depth_ == 0) retired_.clear();
  });
  EventSlot& own = slots_[event.id()];
  if (!own.ordered) own.ordered = std::make_unique<std::vector<Binding>>(in_order(own));
  const std::vector<Binding>& bindings = *own.ordered;
  bool found_removed = false;
  auto next = bindings.begin();
  try {
    while (next != bindings.end()) {
      found_removed |= next->handler->removed;
      call(engine, event, *next++);
    }
  } catch (...) {
    for (; next != bindings.end() && is_inside_run(event); ++next)
      broken_.push_back({event, optimizer_, *next});
    throw;
  }
  if (found_removed) drop_removed(slots_[event.id()]);
}

void Dispatcher::call(EngineBase& engine, Event event, const Binding& binding) {
  Handler& handler = *binding.handler;
  if (handler.removed) return;
  const Span span{Span::Kind::handler, handler.name, event};
  last_event_ = event;
  try {
    for (const EventSet::Filter& filter : *binding.filters) {
      if (!filter(engine, count(event))) return;
    }
  } catch (...) {
    blame(span);
  }
  guarded(span, [&] { handler.call(engine); });
}

void Dispatcher::finish_step() {
  if (!rest_of_step_) return;
  try {
    std::exchange(rest_of_step_, nullptr)();
  } catch (...) {
    blame({Span::Kind::step, "step", events::iteration_completed});
  }
}

void Dispatcher::finish_step_after_error() noexcept {
  try {
    if (rest_of_step_) std::exchange(rest_of_step_, nullptr)();
  } catch (...) {  // NOLINT(bugprone-empty-catch): the first error is the one to report.
  }
}

void Dispatcher::finish_broken_events(EngineBase& engine) {
  const auto restore = c10::make_scope_exit([this] { optimizer_ = nullptr; });
  while (!broken_.empty()) {
    const Uncalled next = std::move(broken_.front());
    broken_.pop_front();
    optimizer_ = next.optimizer;
    call(engine, next.event, next.binding);
  }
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
  for (const EventSlot& slot : slots_) {
    if (slot.count > 0) counts[slot.event.name()] = slot.count;
  }
  return counts;
}

void Dispatcher::set_counts(const Dict& counts) {
  for (EventSlot& slot : slots_) slot.count = 0;
  for (const auto& [name, count] : counts) slot(Event(name)).count = count.as<int64_t>(name);
}

}  // namespace firesteel::detail
