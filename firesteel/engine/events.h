#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "firesteel/core/api.h"

namespace firesteel {

class EngineBase;
class FIRESTEEL_API Event;
class FIRESTEEL_API EventSet;

namespace detail {

/// The filters of events and of sets of events. They test the event's count: `state.iteration` for
/// the iteration and batch events, `state.epoch` for the epoch events, `started` and `completed`,
/// and for any other the number of times it has fired in this run. Chained filters intersect.
template <class Self>
class FIRESTEEL_API Filterable {
 public:
  EventSet every(int64_t count) const;
  /// Passes when that much time has gone by since it last passed, or since it was first asked.
  EventSet every(std::chrono::duration<double> period) const;
  EventSet once(int64_t count) const;
  EventSet once(std::vector<int64_t> counts) const;
  /// Strictly before `count`.
  EventSet before(int64_t count) const;
  /// Strictly after `count`.
  EventSet after(int64_t count) const;
  EventSet when(
      const std::function<bool(const EngineBase& engine, int64_t count)>& predicate) const;

 private:
  Filterable() = default;
  friend Self;
};

enum class BuiltIn : uint8_t {
  started,
  epoch_started,
  epoch_completed,
  completed,
  get_batch_started,
  get_batch_completed,
  iteration_started,
  iteration_completed,
  dataloader_stop_iteration,
  terminate_single_epoch,
  terminate,
  interrupt,
  exception_raised,
  gradients_ready,
  optimizer_stepped,
  step_skipped,
  count
};

}  // namespace detail

/// A point in a run that handlers attach to. Events of the same name are the same event.
class FIRESTEEL_API Event : public detail::Filterable<Event> {
 public:
  /// An event of your own, to fire with `engine.fire`.
  explicit Event(std::string_view name);
  constexpr Event(detail::BuiltIn id) : id_(static_cast<uint32_t>(id)) {}

  std::string_view name() const;
  constexpr uint32_t id() const { return id_; }
  constexpr bool operator==(const Event& other) const { return id_ == other.id_; }

 private:
  uint32_t id_;
};

/// Events with their filters, as in `events::completed | events::epoch_completed.every(5)`.
class FIRESTEEL_API EventSet : public detail::Filterable<EventSet> {
 public:
  using Filter = std::function<bool(const EngineBase& engine, int64_t count)>;
  struct Item {
    Event event;
    std::vector<Filter> filters;
  };

  EventSet() = default;
  EventSet(Event event) : items_{{event, {}}} {}
  explicit EventSet(std::vector<Item> items) : items_(std::move(items)) {}

  const std::vector<Item>& items() const { return items_; }

 private:
  std::vector<Item> items_;
};

FIRESTEEL_API EventSet operator|(const EventSet& a, const EventSet& b);

extern template class detail::Filterable<Event>;
extern template class detail::Filterable<EventSet>;

namespace events {

inline constexpr Event started = detail::BuiltIn::started;
inline constexpr Event epoch_started = detail::BuiltIn::epoch_started;
inline constexpr Event get_batch_started = detail::BuiltIn::get_batch_started;
inline constexpr Event get_batch_completed = detail::BuiltIn::get_batch_completed;
inline constexpr Event iteration_started = detail::BuiltIn::iteration_started;
inline constexpr Event iteration_completed = detail::BuiltIn::iteration_completed;
inline constexpr Event epoch_completed = detail::BuiltIn::epoch_completed;
inline constexpr Event completed = detail::BuiltIn::completed;

/// The data ran dry, and is about to start again.
inline constexpr Event dataloader_stop_iteration = detail::BuiltIn::dataloader_stop_iteration;
inline constexpr Event terminate_single_epoch = detail::BuiltIn::terminate_single_epoch;
inline constexpr Event terminate = detail::BuiltIn::terminate;
inline constexpr Event interrupt = detail::BuiltIn::interrupt;
/// See `EngineBase::error` and `EngineBase::mark_error_handled`.
inline constexpr Event exception_raised = detail::BuiltIn::exception_raised;

/// Fires before each optimizer step, when the gradients of all accumulated batches are added up and
/// unscaled, and not yet clipped.
inline constexpr Event gradients_ready = detail::BuiltIn::gradients_ready;
/// Firing it advances `state.optimizer_steps`. `EngineBase::event_optimizer` says whose step it
/// was.
inline constexpr Event optimizer_stepped = detail::BuiltIn::optimizer_stepped;
/// The gradients overflowed, so no step was taken. Firing it advances `state.skipped_steps`.
inline constexpr Event step_skipped = detail::BuiltIn::step_skipped;

}  // namespace events
}  // namespace firesteel
