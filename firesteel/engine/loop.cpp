#include "firesteel/engine/loop.h"

#include <c10/util/ScopeExit.h>

#include "firesteel/backends/xla/hosts.h"
#include "firesteel/core/step_boundary.h"
#include "firesteel/core/thread_state.h"
#include "firesteel/distributed/batch_weight.h"
#include "firesteel/distributed/ranks.h"
#include "firesteel/distributed/step_context.h"
#include "firesteel/io/process/forks.h"

namespace firesteel::detail {

namespace {

// A deferred back end finds some errors after the step has returned. The run must not end without
// them, even if nothing has read its results.
void require_sound_steps(Dispatcher& dispatcher) {
  try {
    throw_deferred_errors();
  } catch (const Error&) {
    dispatcher.guarded({Dispatcher::Span::Kind::step, "step", events::iteration_completed},
                       [] { throw; });
  }
}

}  // namespace

struct LastWrite {
  std::shared_future<void> done;
  HomeProcess writer;
};

EngineBase* outermost_engine() { return thread_state().outermost_engine; }

std::shared_future<void> exchange_last_write(std::shared_future<void> write) {
  const std::shared_ptr<LastWrite> last = std::exchange(
      thread_work().last_write, std::make_shared<LastWrite>(LastWrite{std::move(write), {}}));
  // A parent's write never ends in its child.
  return last && last->writer.is_here() ? last->done : std::shared_future<void>();
}

Loop::Loop(StateBase& state, std::function<void(EngineBase&)> step)
    : dispatcher(state), state_(state), step_(std::move(step)) {}

void Loop::run(EngineBase& engine) { drive(engine, Until::end); }

void Loop::start(EngineBase& engine) { drive(engine, Until::started); }

bool Loop::step(EngineBase& engine, const std::function<void()>* store_batch) {
  require_not_busy("Engine::step");
  if (!ever_started_) {
    if (store_batch == nullptr) fail("Engine::step", "no run has begun; call start first");
    prepare(nullptr, {}, Driver::outside);
  }
  if (!is_running()) return false;
  store_batch_ = store_batch;
  const auto forget = c10::make_scope_exit([this] { store_batch_ = nullptr; });
  if (store_batch != nullptr && holds_batch()) (*store_batch)();
  return drive(engine, Until::one_iteration);
}

void Loop::finish(EngineBase& engine) {
  require_not_busy("Engine::finish");
  if (!is_running()) return;
  ending_ = true;
  drive(engine, Until::end);
}

void Loop::defer(std::function<void(EngineBase&)> action, std::string name, Phase phase) {
  if (decides_with_others() && !has_partners()) {
    // What one rank has asked for alone, it also does alone.
    action = [inner = std::move(action)](EngineBase& engine) {
      const distributed::LocalScope alone;
      inner(engine);
    };
  }
  deferred_.emplace(
      phase, Deferred{std::move(action), std::move(name), in_step_ ? Origin::step : origin_});
}

void Loop::track(std::string name, AnyStateful object, Tracking tracking) {
  using enum Tracker::Attached;
  tracker.add(std::move(name), std::move(object), std::move(tracking),
              in_step_ ? by_step
              : busy_  ? by_handler
                       : before_run);
}

void Loop::mark_error_handled() {
  if (error_ == nullptr) {
    fail("Engine::mark_error_handled", "there is no error; call it in an exception_raised handler");
  }
  error_handled_ = true;
}

bool Loop::limit_reached() const {
  if (state_.max_iters) return state_.iteration >= *state_.max_iters;
  return state_.max_epochs && state_.epoch >= *state_.max_epochs && !epoch_cut_;
}

bool Loop::epoch_is_over() const {
  return ending_ || (state_.epoch_length && state_.iteration_in_epoch >= *state_.epoch_length) ||
         (state_.max_iters && state_.iteration >= *state_.max_iters);
}

bool Loop::drive(EngineBase& engine, Until until) {
  busy_ = true;
  clock_ = Clock::now();
  EngineBase* const outer = outermost_engine();
  const ThreadScope<&ThreadState::outermost_engine> outermost(outer != nullptr ? outer : &engine);
  const auto leave = c10::make_scope_exit([this] {
    busy_ = false;
    origin_ = Origin::handler;
    update_times();
  });
  bool stepped = false;
  try {
    advance_until(engine, until, stepped);
    dispatcher.finish_step();
  } catch (const EngineError& error) {
    dispatcher.finish_step_after_error();
    recover(engine, error);
  } catch (...) {
    dispatcher.finish_step_after_error();
    note_failure();
    status_ = LoopStatus::idle;
    cursor_.release();
    throw;
  }
  return stepped;
}

void Loop::advance_until(EngineBase& engine, Until until, bool& stepped) {
  const bool starts = status_ == LoopStatus::starting;
  if (starts) {
    tracker.begin();
    origin_ = Origin::start_or_end;
    dispatcher.fire(engine, events::started);
    require_place_on_these_ranks();
    status_ = LoopStatus::running;
    restored_ = false;
    began_at_ = state_.iteration;
    tracker.require_claimed(Tracker::Attached::before_run);
    settle(engine);
    origin_ = Origin::handler;
    catch_up(engine);
  }
  agree_on_requests("the start of a run or of a step", starts ? Next::epoch : Next::iteration);
  if (until == Until::started) return;
  const auto is_asked = [this] { return due_requests().load(std::memory_order_relaxed) != 0; };
  // An iteration falls through its stages, which is much faster than to jump to each.
  const auto goes_on_to = [&](Stage next) { return stage_ == next && !is_asked(); };
  while (!is_asked() || serve_requests(engine)) {
    const bool pause = stepped && until == Until::one_iteration;
    switch (stage_) {
      case Stage::open_epoch:
        if (ending_ || limit_reached()) return complete(engine);
        if (pause) return;
        open_epoch(engine);
        agree_on_requests("the start of an epoch", Next::epoch);
        break;
      case Stage::open_iteration:
        if (epoch_is_over()) {
          epoch_cut_ = state_.max_iters && state_.iteration >= *state_.max_iters &&
                       state_.epoch_length != state_.iteration_in_epoch;
          stage_ = Stage::close_epoch;
          break;
        }
        if (pause) return;
        mark_step_boundary();
        stage_ = Stage::fetch;
        if (cursor_.has_data() && !store_batch_) dispatcher.fire(engine, events::get_batch_started);
        if (!goes_on_to(Stage::fetch)) break;
        [[fallthrough]];
      case Stage::fetch:
        fetch(engine);
        if (!goes_on_to(Stage::advance)) break;
        [[fallthrough]];
      case Stage::advance:
        ++state_.iteration;
        ++state_.iteration_in_epoch;
        stage_ = Stage::process;
        if (!skips_iteration()) dispatcher.fire(engine, events::iteration_started);
        if (!goes_on_to(Stage::process)) break;
        [[fallthrough]];
      case Stage::process:
        process(engine);
        stepped = true;
        if (decides_with_others()) agree_on_requests("the end of an iteration", Next::iteration);
        break;
      case Stage::close_epoch:
        close_epoch(engine);
        agree_on_requests("the end of an epoch");
        break;
    }
  }
}

// Returns whether the loop goes on.
bool Loop::serve_requests(EngineBase& engine) {
  const auto take = [this](Request request) {
    return (due_requests().fetch_and(~request) & request) != 0;
  };
  if (take(kTerminateEpoch) && stage_ != Stage::open_epoch && stage_ != Stage::close_epoch) {
    stage_ = Stage::close_epoch;
    cursor_.restart_pass();
    dispatcher.fire(engine, events::terminate_single_epoch);
  }
  if (take(kTerminate)) {
    history_.is_stopping = true;
    origin_ = Origin::start_or_end;
    dispatcher.fire(engine, events::terminate);
    complete(engine);
    return false;
  }
  if (take(kInterrupt)) {
    require_sound_steps(dispatcher);
    origin_ = Origin::start_or_end;
    dispatcher.fire(engine, events::interrupt);
    settle(engine);
    return false;
  }
  return true;
}

void Loop::open_epoch(EngineBase& engine) {
  stage_ = Stage::open_iteration;
  if (std::exchange(epoch_cut_, false)) return;
  ++state_.epoch;
  state_.iteration_in_epoch = 0;
  update_times();
  epoch_began_ = state_.times.run;
  dispatcher.fire(engine, events::epoch_started);
  settle(engine);
}

void Loop::fetch(EngineBase& engine) {
  if (store_batch_ != nullptr || !cursor_.has_data()) {
    if (store_batch_ != nullptr) (*store_batch_)();
    if (shared_) state_.batch_weight = distributed::batch_weight();
    state_.stand_in = shared_ && state_.batch_weight == 0;
    stage_ = Stage::advance;
    return;
  }
  bool fetched = false;
  dispatcher.guarded({Dispatcher::Span::Kind::data, "data", events::get_batch_started},
                     [&] { fetched = shared_ ? fetch_shared() : cursor_.next(); });
  if (fetched) {
    just_restarted_ = false;
    stage_ = Stage::advance;
    state_.stand_in = shared_ && state_.batch_weight == 0;
    if (!skips_iteration()) dispatcher.fire(engine, events::get_batch_completed);
  } else if (state_.iteration == 0 && cursor_.position() == 0) {
    fail("Engine::run", "expected data with at least one batch, got none");
  } else if (!state_.epoch_length && state_.iteration_in_epoch > 0) {
    state_.epoch_length = state_.iteration_in_epoch;
    derive_max_epochs();
    stage_ = Stage::close_epoch;
  } else if (std::exchange(just_restarted_, true)) {
    just_restarted_ = false;
    if (!length_given_ && !state_.max_iters && state_.iteration == state_.epoch_length) {
      fail(
          "Engine::run", "expected data for ", state_.max_epochs.value_or(state_.epoch),
          " epochs, and it gave no batch after its first pass; make it start again after the empty "
          "batch, or ask for one epoch");
    }
    warn("Engine::run: the data gives no more batches, so the run ends at iteration ",
         state_.iteration);
    ending_ = true;
    // An epoch with no iteration has nothing to compute its metrics from.
    stage_ = state_.iteration_in_epoch > 0 ? Stage::close_epoch : Stage::open_epoch;
  } else {
    cursor_.restart_pass();
    dispatcher.fire(engine, events::dataloader_stop_iteration);
  }
}

void Loop::process(EngineBase& engine) {
  if (skips_iteration()) {
    stage_ = Stage::open_iteration;
    return settle(engine);
  }
  {
    std::optional<ContextScope<double>> weight;
    if (shared_) weight.emplace(&StepContext::batch_weight, state_.batch_weight);
    const int64_t updates = dispatcher.updates();
    in_step_ = true;
    auto failed = c10::make_scope_exit([&] { may_repeat_step_ = dispatcher.updates() == updates; });
    const auto done = c10::make_scope_exit([this] {
      stage_ = Stage::open_iteration;
      in_step_ = false;
    });
    std::optional<ActivityScope> in_step;  // Only a deferred back end asks.
    if (has_step_boundary_hook()) in_step.emplace(ActivityScope::step);
    dispatcher.guarded({Dispatcher::Span::Kind::step, "step", events::iteration_started}, [&] {
      step_(engine);
      // So that a handler may compute on one host alone.
      if (with_hosts_) xla::end_shared_work();
    });
    failed.release();
  }
  dispatcher.fire(engine, events::iteration_completed);
  // A deferred back end runs the step and its handlers' work as one program, here.
  if (has_step_boundary_hook()) {
    dispatcher.guarded({Dispatcher::Span::Kind::step, "step", events::iteration_completed},
                       mark_step_boundary);
  }
  if (tracker.has_unclaimed()) tracker.require_claimed(Tracker::Attached::by_handler);
  if (!deferred_.empty()) settle(engine);
}

void Loop::close_epoch(EngineBase& engine) {
  stage_ = Stage::open_epoch;
  update_times();
  state_.times.epoch = state_.times.run - epoch_began_;
  dispatcher.fire(engine, events::epoch_completed);
  settle(engine);
}

void Loop::complete(EngineBase& engine) {
  // A step that attaches itself when it is first called has then loaded nothing.
  if (state_.iteration == began_at_ && !history_.is_stopping)
    tracker.require_claimed(Tracker::Attached::by_step);
  require_sound_steps(dispatcher);
  update_times();
  origin_ = Origin::start_or_end;
  dispatcher.fire(engine, events::completed);
  settle(engine);
  // So that no rank goes on before the last checkpoint is on the disk.
  agree_on_requests("the end of a run");
  status_ = LoopStatus::idle;
  cursor_.release();
}

void Loop::settle(EngineBase& engine) {
  while (!deferred_.empty()) {
    const Deferred action = std::move(deferred_.extract(deferred_.begin()).mapped());
    dispatcher.guarded({Dispatcher::Span::Kind::handler, action.name, dispatcher.last_event()},
                       [&] { action.call(engine); });
  }
}

void Loop::update_times() {
  const auto now = Clock::now();
  state_.times.run += std::chrono::duration<double>(now - std::exchange(clock_, now)).count();
}

// Does what an error left undone in the run that this one goes on with.
void Loop::catch_up(EngineBase& engine) {
  if (auto failure = std::exchange(failure_, std::nullopt)) {
    deferred_.merge(failure->deferred);
    if (failure->was_stopping) request(kTerminate);
  }
  dispatcher.finish_broken_events(engine);
  if (stage_ != Stage::fetch && !holds_batch()) settle(engine);
}

void Loop::note_failure() {
  if (!failure_) failure_ = Unfinished{};
  std::erase_if(deferred_,
                [](const auto& entry) { return entry.second.origin == Origin::start_or_end; });
  failure_->deferred.merge(deferred_);
  failure_->was_stopping |=
      history_.is_stopping || ((requests_ | agreed_requests_) & kTerminate) != 0;
}

// A later run tries a failed batch again, so that no sample is lost. A handler that marks the error
// as handled passes over it: a failed step at once, and a failed fetch when it has failed twice.
void Loop::choose_way_on() {
  if (std::exchange(may_repeat_step_, false) && !error_handled_) {
    stage_ = Stage::process;
    dispatcher.forget_broken_events();
    std::erase_if(failure_->deferred,
                  [](const auto& entry) { return entry.second.origin == Origin::step; });
  } else if (stage_ == Stage::fetch && cursor_.failures() > 1 && error_handled_) {
    cursor_.pass_over_failed();
    ++state_.iteration_in_epoch;
    stage_ = Stage::open_iteration;
  }
}

void Loop::recover(EngineBase& engine, const EngineError& error) {
  note_failure();
  error_ = &error;
  error_handled_ = false;
  const auto leave = c10::make_scope_exit([this] {
    choose_way_on();
    error_ = nullptr;
    status_ = LoopStatus::idle;
    cursor_.release();
  });
  try {
    dispatcher.fire(engine, events::exception_raised);
  } catch (const EngineError& second) {
    throw EngineError(concat(error.what(), "\nThen: ", second.what()), error.cause(),
                      error.iteration());
  }
  if (!error_handled_) throw;
}

}  // namespace firesteel::detail
