#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <source_location>
#include <string>
#include <string_view>
#include <type_traits>
#include <typeinfo>
#include <utility>

#include "firesteel/core/error.h"
#include "firesteel/core/stateful.h"
#include "firesteel/engine/events.h"
#include "firesteel/engine/state.h"

namespace torch::optim {
class Optimizer;
}

namespace firesteel {

namespace detail {
class Loop;
class Source;
struct Handler;
struct EngineAccess;

/// How an engine tells a tracked object from the others, and compares a resumed program with the
/// saved one. Every member is optional.
struct Tracking {
  /// An object that is tracked already, by this address, is not added again.
  const void* identity = nullptr;
  /// An address for `Tracker::has_alias`, by which a handler can ask whether an object is tracked.
  /// Unlike `identity`, it does not keep the object from being tracked twice.
  const void* alias = nullptr;
  /// Tells it from other objects of the same name: an EarlyStopping gives its metric's name.
  std::function<std::string()> subject;
  /// The options that the program gave it. They are recorded when the first run starts, and a
  /// resumed program that has others is told so on stderr.
  std::function<Dict()> settings;
  /// Returns the state to load in place of `state`, given the `settings` with which the `saved` run
  /// and this program's `own` began. Use it to let an edit of the program win over the checkpoint.
  std::function<Dict(Dict state, const Dict& saved, const Dict& own, const std::string& key)>
      reconcile;
  /// Is called when all of the engine's objects have been loaded.
  std::function<void()> after_load;
  /// False once it has been removed from the engine.
  std::function<bool()> is_in_use;
  /// If true, there is no warning when a checkpoint has no state for it.
  bool is_optional = false;
  /// True for an object given to `EngineBase::track`. A data function may keep its position in such
  /// an object, and resuming must then not advance it a second time.
  bool is_users = false;
  /// If not empty, a resumed run that does not track the object again throws this message.
  std::string if_missing;
};
}  // namespace detail

/// An error from a step, a handler or the data. The message says which, and at what iteration.
class FIRESTEEL_API EngineError : public Error {
 public:
  EngineError(const std::string& message, std::exception_ptr cause, int64_t iteration)
      : Error(message), cause_(std::move(cause)), iteration_(iteration) {}

  /// The exception as it was first thrown, for `std::rethrow_exception`.
  const std::exception_ptr& cause() const { return cause_; }
  int64_t iteration() const { return iteration_; }

 private:
  std::exception_ptr cause_;
  int64_t iteration_;
};

/// Where a handler runs among those of its event. Equal ones run in the order attached.
enum class Order : uint8_t { first, normal, last };

/// When an action given to `EngineBase::defer` runs. After the handlers of an iteration, an epoch
/// or a run, and after XLA has launched the step, the phases run in this order.
enum class Phase : uint8_t {
  read_back,  ///< Reading from the device, and acting on what is read.
  log,        ///< Handing values to the logs.
  save,       ///< Checkpoints, which therefore hold all that the earlier phases did.
  release,    ///< Closing files and giving up folders.
};

/// What a rank does in an iteration for which only other ranks have a batch.
enum class WhenIdle : uint8_t {
  stand_in,  ///< It runs the step on a batch that it has seen, which metrics and gradients ignore.
  skip,      ///< It counts the iteration, and runs neither the step nor the iteration's handlers.
};

struct HandlerOptions {
  /// Shown in errors and profiles. By default, the file and line that attached the handler.
  std::string name;
  Order order = Order::normal;
};

/// Removes a handler. Dropping it leaves the handler attached, and it may outlive the engine.
class FIRESTEEL_API HandlerHandle {
 public:
  HandlerHandle() = default;
  explicit HandlerHandle(std::weak_ptr<detail::Handler> handler) : handler_(std::move(handler)) {}

  void remove();
  bool attached() const;

 private:
  std::weak_ptr<detail::Handler> handler_;
};

/// Is told when each fetch, step and handler begins and ends, for profilers. Spans nest.
class FIRESTEEL_API EngineObserver {
 public:
  struct Span {
    enum class Kind : uint8_t { data, step, handler };
    Kind kind;
    std::string_view name;  ///< "data", "step", or the handler's name.
    Event event;            ///< For a handler, the event that it runs on.
  };

  virtual ~EngineObserver() = default;
  virtual void begin(const Span& span) noexcept = 0;
  virtual void end(const Span& span) noexcept = 0;
};

/// Refers to an engine from outside it, and follows it when it is moved.
class FIRESTEEL_API EngineRef {
 public:
  EngineRef(EngineBase& engine);

  /// Throws if the engine has been destroyed.
  EngineBase& get() const;
  bool expired() const { return engine_.expired(); }

 private:
  std::weak_ptr<EngineBase*> engine_;
};

/// What every Engine has, whatever its batch and output. Handlers that need neither take this.
class FIRESTEEL_API EngineBase {
 public:
  EngineBase(const EngineBase&) = delete;
  EngineBase& operator=(const EngineBase&) = delete;

  StateBase& state() { return *state_; }
  const StateBase& state() const { return *state_; }

  /// Attaches a callable, or a shared_ptr to one, that takes the engine or nothing. The engine owns
  /// it, and if it is Stateful, tracks it.
  template <class F>
  HandlerHandle on(const EventSet& events, F handler, HandlerOptions options = {},
                   std::source_location where = std::source_location::current()) {
    return attach<EngineBase>(events, std::move(handler), std::move(options), where);
  }

  /// Runs the handlers of `event` now.
  void fire(Event event);
  /// Fires `gradients_ready`, `optimizer_stepped` or `step_skipped` for one optimizer. The
  /// schedulers and averages of the others then pass over it.
  void fire(Event event, const torch::optim::Optimizer& optimizer);
  /// The optimizer that the event now being handled was fired for, or null if none was named.
  const torch::optim::Optimizer* event_optimizer() const;
  /// The count that filters see for `event`.
  int64_t count(Event event) const;
  /// The event whose handlers are running, or ran last.
  Event last_event() const;

  /// Stops after the current step or event; `terminate` and `completed` then fire. A later `run`
  /// goes on where it stopped. Safe from any thread and from a signal handler.
  void terminate() noexcept;
  /// Ends the epoch after the current step or event. The next epoch starts the data again.
  void terminate_epoch() noexcept;
  /// Makes `run` return after the current step or event, with no `completed`. A later `run` goes
  /// on from that very point, with no `started`.
  void interrupt() noexcept;

  /// Runs one iteration of a run begun with `start`, and the epoch and run events around it.
  /// Returns false, having run no iteration, once the run is over.
  bool step();
  /// Ends a run that an outside loop drives: `epoch_completed` for an open epoch, then `completed`.
  void finish();
  /// Whether a run has started and not yet completed.
  bool is_running() const;
  /// Whether the next `run` finishes the last one, or the one that was loaded.
  bool has_unfinished_run() const;
  /// Whether `terminate` ended the last run of this process, as early stopping and signals do.
  bool was_terminated() const;

  /// Under a launcher, makes each later run a shared one, in step with the same engine on the other
  /// ranks: loaders split their batches, all ranks run the same iterations and stop together, and
  /// metrics are merged. Call it on every rank. The supervised engines call it themselves.
  void share_with_ranks(WhenIdle when_idle = WhenIdle::stand_in);
  /// Whether the current run, or else the last one, is shared with other ranks.
  bool is_shared() const;

  /// In an `exception_raised` handler, the error; otherwise null.
  const EngineError* error() const;
  /// Makes `run` return and not throw. A later `run` goes on after the part that failed.
  void mark_error_handled();

  /// Runs `action` once, at the next point between iterations, when all handlers of the current
  /// event have run. The state is whole there, so that is the time to save it.
  void defer(std::function<void(EngineBase&)> action, std::string name = "deferred action",
             Phase phase = Phase::read_back);
  void add_observer(std::shared_ptr<EngineObserver> observer);

  /// Makes `object` part of `state_dict`. A name that is taken gets a number: "name#2".
  void track(std::string name, AnyStateful object);
  template <Stateful T>
  void track(std::string name, const std::shared_ptr<T>& object) {
    track(std::move(name), AnyStateful::of(object), {.identity = object.get(), .is_users = true});
  }

  /// The counters, the metrics, the position in the data and everything tracked.
  Dict state_dict() const;
  /// Call it before `run` or in a `started` handler; the run then goes on from that state, with
  /// the limits that `run` is given.
  void load_state_dict(const Dict& state);

 protected:
  using Step = std::function<void(EngineBase&)>;

  EngineBase(std::shared_ptr<StateBase> state, Step step);
  EngineBase(EngineBase&& other) noexcept;
  EngineBase& operator=(EngineBase&& other) noexcept;
  ~EngineBase();

  /// `source` may be null.
  void run_with(std::unique_ptr<detail::Source> source, const RunOptions& options);
  void start_with(std::unique_ptr<detail::Source> source, const RunOptions& options);
  void set_source(std::unique_ptr<detail::Source> source);
  /// As `step`, with `store_batch` in place of the fetch.
  bool step_with(const std::function<void()>& store_batch);

  template <class Self, class F>
  HandlerHandle attach(const EventSet& events, F handler, HandlerOptions options,
                       const std::source_location& where) {
    if constexpr (requires { std::shared_ptr(handler).get(); }) {
      return attach_shared<Self>(events, std::shared_ptr(std::move(handler)), std::move(options),
                                 where);
    } else {
      return attach_shared<Self>(events, std::make_shared<F>(std::move(handler)),
                                 std::move(options), where);
    }
  }

 private:
  friend EngineRef;
  friend detail::EngineAccess;

  template <class Self, class F>
  HandlerHandle attach_shared(const EventSet& events, const std::shared_ptr<F>& handler,
                              HandlerOptions options, const std::source_location& where) {
    static_assert(std::is_invocable_v<F&, Self&> || std::is_invocable_v<F&>,
                  "a handler takes the engine by reference, or nothing");
    if (!handler) detail::fail("Engine::on", "expected a handler, got a null pointer");
    const auto call = [handler]([[maybe_unused]] EngineBase& engine) {
      if constexpr (std::is_invocable_v<F&, Self&>) {
        (*handler)(static_cast<Self&>(engine));
      } else {
        (*handler)();
      }
    };
    const std::string given_name = options.name;
    const HandlerHandle handle = add_handler(events, call, std::move(options), where);
    if constexpr (Stateful<F>) {
      track(given_name.empty() ? name_of(typeid(F)) : given_name, AnyStateful::of(handler),
            {.identity = handler.get(), .is_in_use = [handle] { return handle.attached(); }});
    }
    return handle;
  }

  HandlerHandle add_handler(const EventSet& events, Step call, HandlerOptions options,
                            const std::source_location& where);
  void track(std::string name, AnyStateful object, detail::Tracking tracking);
  static std::string name_of(const std::type_info& type);
  detail::Loop& loop() const;

  std::shared_ptr<StateBase> state_;
  std::unique_ptr<detail::Loop> loop_;
};

namespace detail {

/// The engine on this thread whose step or handler runs all the others, or null if none runs.
EngineBase* outermost_engine();

}  // namespace detail

}  // namespace firesteel
