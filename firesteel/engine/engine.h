#pragma once

#include <concepts>
#include <memory>
#include <type_traits>
#include <utility>

#include "firesteel/engine/engine_base.h"
#include "firesteel/engine/source.h"

namespace firesteel {

/// A range of batches, a pointer to one (a `torch::data` loader), or a function that returns a
/// batch, or an optional batch that is empty at the end of a pass.
template <class T, class Batch>
concept DataOf = detail::SourceOf<std::remove_reference_t<T>, Batch>;

namespace detail {

template <class F, class Engine, class Batch>
concept StepOf = std::invocable<F&, Engine&, Batch&> || std::invocable<F&, Batch&> ||
                 std::invocable<F&, Engine&> || std::invocable<F&>;

template <class F, class Engine, class Batch>
decltype(auto) call_step(F& step, [[maybe_unused]] Engine& engine, [[maybe_unused]] Batch& batch) {
  if constexpr (std::invocable<F&, Engine&, Batch&>) {
    return step(engine, batch);
  } else if constexpr (std::invocable<F&, Batch&>) {
    return step(batch);
  } else if constexpr (std::invocable<F&, Engine&>) {
    return step(engine);
  } else {
    return step();
  }
}

}  // namespace detail

/// Runs a step over data and fires events around it. It can be moved, but not while it runs.
template <std::default_initializable BatchT = Nothing, std::default_initializable OutputT = Nothing>
class Engine : public EngineBase {
 public:
  using Batch = BatchT;
  using Output = OutputT;
  using State = firesteel::State<Batch, Output>;

  /// `step` takes `(engine, batch)`, `(batch)`, `(engine)` or nothing, and returns the output. If
  /// it has a member `attach(EngineBase&)`, that is called now.
  template <class F>
    requires(!std::derived_from<F, EngineBase>)
  explicit Engine(F step) : Engine(std::make_shared<F>(std::move(step)), std::in_place) {}

  State& state() { return static_cast<State&>(EngineBase::state()); }
  const State& state() const { return static_cast<const State&>(EngineBase::state()); }

  /// As `EngineBase::on`; the handler may take this typed engine.
  template <class F>
  HandlerHandle on(const EventSet& events, F handler, HandlerOptions options = {},
                   std::source_location where = std::source_location::current()) {
    return attach<Engine>(events, std::move(handler), std::move(options), where);
  }

  /// Runs to the limits. An unfinished run goes on, as does a finished one whose limit is raised;
  /// otherwise the counters start again. An evaluator always starts again. An lvalue is borrowed
  /// until the run completes.
  template <DataOf<Batch> Data>
  const State& run(Data&& data, const RunOptions& options = {}) {
    run_with(detail::make_source(std::forward<Data>(data), state().batch), options);
    return state();
  }

  /// Runs on the data of `set_data` or of an interrupted run, or else with none.
  const State& run(const RunOptions& options = {}) {
    run_with(nullptr, options);
    return state();
  }

  /// Begins a run that an outside loop drives with `step`.
  template <DataOf<Batch> Data>
  void start(Data&& data, const RunOptions& options = {}) {
    start_with(detail::make_source(std::forward<Data>(data), state().batch), options);
  }

  /// Begins such a run with no data. With no limit it lasts until `finish`.
  void start(const RunOptions& options = {}) { start_with(nullptr, options); }

  using EngineBase::step;

  /// Runs one iteration on `batch`. An engine that has not been started starts with no limit.
  bool step(Batch batch) {
    return step_with([&] { state().batch = std::move(batch); });
  }

  /// The next batch is the first of `data`. During a run, `epoch_length` stays as it is.
  template <DataOf<Batch> Data>
  void set_data(Data&& data) {
    set_source(detail::make_source(std::forward<Data>(data), state().batch));
  }

 private:
  template <class F>
  Engine(const std::shared_ptr<F>& step, std::in_place_t /*tag*/)
      : EngineBase(std::make_shared<State>(),
                   [step](EngineBase& engine) { static_cast<Engine&>(engine).process(*step); }) {
    if constexpr (requires(EngineBase& base) { step->attach(base); }) step->attach(*this);
  }

  template <class F>
  void process(F& step) {
    static_assert(detail::StepOf<F, Engine, Batch>,
                  "a step takes (engine, batch), (batch), (engine) or nothing");
    State& now = state();
    now.output = Output{};  // Frees the last output before the step needs the memory.
    if constexpr (std::same_as<Output, Nothing>) {
      detail::call_step(step, *this, now.batch);
    } else {
      now.output = detail::call_step(step, *this, now.batch);
    }
  }
};

/// An engine whose output type is what `step` returns. Here the step takes an `EngineBase&`.
template <class Batch = Nothing, detail::StepOf<EngineBase, Batch> F>
auto make_engine(F step) {
  using Result = std::remove_cvref_t<decltype(detail::call_step(step, std::declval<EngineBase&>(),
                                                                std::declval<Batch&>()))>;
  return Engine<Batch, std::conditional_t<std::is_void_v<Result>, Nothing, Result>>(
      std::move(step));
}

}  // namespace firesteel
