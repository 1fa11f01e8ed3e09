#pragma once

// Keeps an engine's handlers and calls them. An error in user code gets the name of the handler,
// step or fetch that threw it.

#include <array>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "firesteel/engine/engine_base.h"

namespace firesteel::detail {

struct Handler {
  std::function<void(EngineBase&)> call;
  std::string name;
  Order order;
  bool removed = false;
};

class Dispatcher {
 public:
  using Span = EngineObserver::Span;

  explicit Dispatcher(StateBase& state);

  void add(const EventSet& events, const std::shared_ptr<Handler>& handler);
  void add_observer(std::shared_ptr<EngineObserver> observer);

  void fire(EngineBase& engine, Event event) {
    last_event_ = event;
    if (event.id() >= static_cast<uint32_t>(BuiltIn::dataloader_stop_iteration)) advance(event);
    if (slots_[event.id()].size > 0) call_handlers(engine, event);
  }

  bool has_handlers(Event event) const { return slots_[event.id()].size > 0; }

  /// `optimizer` may be null.
  void fire_for(EngineBase& engine, Event event, const torch::optim::Optimizer* optimizer);
  const torch::optim::Optimizer* optimizer() const { return optimizer_; }

  /// Runs the handlers that an error kept from running, after the one that failed.
  void finish_broken_events(EngineBase& engine);
  void forget_broken_events() { broken_.clear(); }

  /// Lets a step leave its last part, which waits for the device, until something could see the
  /// result: a handler, the next step's update, or the caller of the run.
  void finish_step_later(std::function<void()> rest) { rest_of_step_ = std::move(rest); }
  /// Runs that part, if there is one.
  void finish_step();
  void finish_step_after_error() noexcept;

  /// Runs user code, and turns what it throws into an EngineError.
  template <class F>
  void guarded(const Span& span, F&& action) {
    if (rest_of_step_ && span.kind == Span::Kind::handler) finish_step();
    // An observer that is added meanwhile must not see an end with no beginning.
    const size_t observers = observers_.size();
    for (size_t i = 0; i < observers; ++i) observers_[i]->begin(span);
    try {
      action();
    } catch (...) {
      for (size_t i = 0; i < observers; ++i) observers_[i]->end(span);
      blame(span);
    }
    for (size_t i = 0; i < observers; ++i) observers_[i]->end(span);
  }

  int64_t count(Event event) const;
  Event last_event() const { return last_event_; }
  /// Counts the events by which a step says that it has used its gradients. The loop compares it
  /// before and after a failed step, to know whether that step may be run again.
  int64_t updates() const { return updates_; }

  /// The counts that the engine's state does not hold, by the event's name.
  Dict counts() const;
  void set_counts(const Dict& counts);

 private:
  struct Binding {
    std::shared_ptr<Handler> handler;
    std::shared_ptr<std::vector<EventSet::Filter>> filters;  // Shared, as a filter can have state.
  };
  struct EventSlot {
    std::array<std::vector<Binding>, 3> bindings;  // One list for each Order.
    // All three as one, made when the event next fires. A firing keeps the one that it began with.
    std::unique_ptr<const std::vector<Binding>> ordered;
    size_t size = 0;
    int64_t count = 0;
    Event event = events::started;
  };
  struct Uncalled {
    Event event;
    const torch::optim::Optimizer* optimizer;
    Binding binding;
  };

  EventSlot& slot(Event event);
  void advance(Event event);
  void call_handlers(EngineBase& engine, Event event);
  C10_ALWAYS_INLINE void call(EngineBase& engine, Event event, const Binding& binding);
  C10_NOINLINE static std::vector<Binding> in_order(const EventSlot& slot);
  void forget_order(EventSlot& slot);
  void drop_removed(EventSlot& slot);
  [[noreturn]] void blame(const Span& span);

  StateBase& state_;
  std::vector<EventSlot> slots_;
  std::vector<std::unique_ptr<const std::vector<Binding>>> retired_;  // Until no handler runs.
  std::deque<Uncalled> broken_;
  const torch::optim::Optimizer* optimizer_ = nullptr;
  int depth_ = 0;
  int64_t updates_ = 0;
  std::vector<std::shared_ptr<EngineObserver>> observers_;
  Event last_event_ = events::started;
  std::exception_ptr blamed_;
  std::function<void()> rest_of_step_;
};

}  // namespace firesteel::detail
