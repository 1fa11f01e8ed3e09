// How a run begins: its limits, and whether it goes on from an earlier or a saved one.

#include "firesteel/core/tensors/same_value.h"
#include "firesteel/engine/loop.h"
#include "firesteel/engine/saving/migration.h"

namespace firesteel::detail {
namespace {

constexpr std::string_view kLoadingState = "Engine::load_state_dict";

void require_positive(std::string_view name, std::optional<int64_t> value) {
  if (value && *value < 1) fail("Engine::run", "expected ", name, " of at least 1, got ", *value);
}

void require_not_behind(std::string_view name, std::optional<int64_t> limit, int64_t reached,
                        std::string_view advice = "pass .restart = true to start a new run") {
  if (limit && *limit < reached) {
    fail("Engine::run", "expected ", name, " of at least ", reached, ", which the run has reached,",
         " got ", *limit, "; ", advice);
  }
}

Value saved_limit(std::optional<int64_t> value) { return value ? Value(*value) : Value(); }

std::optional<int64_t> loaded_limit(const Dict& state, std::string_view name) {
  return state.at(name).is_null() ? std::nullopt : std::optional(state.get<int64_t>(name));
}

}  // namespace

void Loop::require_not_busy(std::string_view where) const {
  if (busy_) fail(where, "the engine is running; its own step and handlers cannot drive it");
}

void Loop::prepare(std::unique_ptr<Source> source, const RunOptions& options, Driver driver) {
  require_not_busy("Engine::run");
  require_positive("max_epochs", options.max_epochs);
  require_positive("max_iters", options.max_iters);
  require_positive("epoch_length", options.epoch_length);
  require_positive("more_epochs", options.more_epochs);
  if (options.max_epochs && options.max_iters) {
    fail("Engine::run", "expected max_epochs or max_iters, got both");
  }
  if (options.more_epochs && (options.max_epochs || options.max_iters || options.restart)) {
    fail("Engine::run", "expected more_epochs with no max_epochs, max_iters or restart, got both");
  }
  const std::optional<int64_t> size = agree_on_data(source ? source.get() : cursor_.source());
  if (size == 0) {
    fail("Engine::run", "expected data with at least one batch, got none");
  }
  cursor_.set_shared(shared_);
  if (options.more_epochs) {
    plan_more_epochs(std::move(source), options, size);
  } else {
    plan(std::move(source), options, driver, size);
  }
  if (status_ == LoopStatus::idle) {
    status_ = LoopStatus::starting;
    with_hosts_ = false;
    open_votes_.clear();
    requests_ |= agreed_requests_.exchange(0);
    requests_ &= stage_ != Stage::open_epoch ? kTerminateEpoch : 0;
  }
  asked_ = options;
  asked_size_ = size;
  history_.is_more_epochs = options.more_epochs.has_value();
  history_.is_stopping = ending_ = false;
  ever_started_ = true;
}

void Loop::plan_more_epochs(std::unique_ptr<Source> source, const RunOptions& options,
                            std::optional<int64_t> size) {
  if (!source && !cursor_.has_data() && !options.epoch_length && !length_given_) {
    fail("Engine::run", "expected data, or an epoch_length for a run with none; got neither");
  }
  const bool was_broken_off = history_.is_more_epochs && has_unfinished_run();
  const bool in_epoch = stage_ != Stage::open_epoch || epoch_cut_;
  const bool goes_on = (was_broken_off || in_epoch) && (!source || cursor_.fits(*source));
  history_.is_restart = false;
  history_.is_new_leg = !goes_on;
  state_.max_iters.reset();
  if (goes_on) {
    if (source) cursor_.continue_in(std::move(source));
    if (!state_.epoch_length) state_.epoch_length = size;
    if (!was_broken_off)
      state_.max_epochs =
          state_.epoch + *options.more_epochs - (stage_ == Stage::close_epoch ? 0 : 1);
    return;
  }
  if (source) cursor_.follow_with(std::move(source));
  if (failure_) failure_->was_stopping = false;
  // An epoch that is open on other data ends now, unless it has had no batch.
  if (stage_ == Stage::process) {
    --state_.iteration;
    --state_.iteration_in_epoch;
  }
  const bool is_unused =
      stage_ != Stage::open_epoch && stage_ != Stage::close_epoch && state_.iteration_in_epoch == 0;
  if (stage_ != Stage::open_epoch) stage_ = is_unused ? Stage::open_iteration : Stage::close_epoch;
  epoch_cut_ = just_restarted_ = false;
  state_.max_epochs = state_.epoch + *options.more_epochs - (is_unused ? 1 : 0);
  length_given_ = options.epoch_length || (length_given_ && !cursor_.has_data());
  if (options.epoch_length || cursor_.has_data())
    state_.epoch_length = length_given_ ? options.epoch_length : size;
}

// Decides whether the last run goes on or a new one starts.
void Loop::plan(std::unique_ptr<Source> source, const RunOptions& options, Driver driver,
                std::optional<int64_t> size) {
  // An evaluation that was broken off would mix the results of two models.
  const bool finished = !is_running() && ((is_at_end() && !failure_) || is_evaluator());
  const bool raised = options.max_iters ? *options.max_iters > state_.iteration
                                        : options.max_epochs.value_or(0) > state_.epoch ||
                                              (epoch_cut_ && options.max_epochs == state_.epoch);
  const bool goes_on =
      !options.restart && (restored_ || (ever_started_ && (!finished || (raised && is_at_end()))));
  const bool has_data = source || cursor_.has_data();
  if (!options.restart && (goes_on || ever_started_)) {
    require_not_behind("max_epochs", options.max_epochs, state_.epoch);
    require_not_behind("max_iters", options.max_iters, state_.iteration);
  }
  if (!has_data && driver == Driver::engine && !options.epoch_length &&
      !(goes_on && length_given_)) {
    fail("Engine::run", "expected data, or an epoch_length for a run with none; got neither");
  }
  const bool mid_epoch = goes_on && (stage_ != Stage::open_epoch || epoch_cut_);
  if (mid_epoch && options.epoch_length && state_.epoch_length &&
      options.epoch_length != state_.epoch_length) {
    fail("Engine::run", "expected the epoch_length of the unfinished epoch, ", *state_.epoch_length,
         ", got ", *options.epoch_length, "; pass .restart = true to start a new run");
  }

  const auto earlier_size = cursor_.size();
  // A restart that failed before its first iteration has yet to start the handlers anew.
  history_.is_restart &= failure_ && state_.iteration == 0;
  history_.is_new_leg = false;
  if (!goes_on) {
    reset(options.restart);
    status_ = LoopStatus::idle;
    if (source || !has_data) {
      cursor_.replace(std::move(source));
    } else {
      cursor_.restart_pass();
    }
  } else if (source) {
    cursor_.continue_in(std::move(source));
  }
  if (options.epoch_length) {
    state_.epoch_length = options.epoch_length;
    length_given_ = true;
  } else if (const bool resized = shared_ ? size.has_value() : cursor_.size() != earlier_size;
             !length_given_ && (!goes_on || (!mid_epoch && resized) || !state_.epoch_length)) {
    state_.epoch_length = shared_ ? size : cursor_.size();
  }
  set_limits(options, driver == Driver::outside && !has_data);
}

void Loop::reset(bool is_restart) {
  if (state_.iteration > 0) {
    ++history_.runs;
    history_.is_restart = is_restart;
    history_.restarts += is_restart ? 1 : 0;
  }
  auto scaler = std::move(state_.scaler);
  state_ = StateBase{.scaler = std::move(scaler)};
  dispatcher.set_counts({});
  dispatcher.forget_broken_events();
  failure_.reset();
  stage_ = Stage::open_epoch;
  restored_ = epoch_cut_ = just_restarted_ = length_given_ = false;
  shared_by_other_ranks_.reset();
}

void Loop::set_limits(const RunOptions& options, bool unlimited) {
  if (options.max_epochs || options.max_iters) {
    state_.max_epochs = options.max_epochs;
    state_.max_iters = options.max_iters;
  } else if (!state_.max_epochs && !state_.max_iters && !unlimited) {
    state_.max_epochs = std::max<int64_t>(state_.epoch, 1);
  }
  derive_max_epochs();
}

void Loop::derive_max_epochs() {
  if (state_.max_iters && state_.epoch_length) {
    state_.max_epochs = (*state_.max_iters - 1) / *state_.epoch_length + 1;
  }
}

void Loop::set_source(std::unique_ptr<Source> source) {
  if (source->size() == 0) {
    fail("Engine::set_data", "expected data with at least one batch, got none");
  }
  cursor_.set_data(std::move(source), status_ == LoopStatus::running);
  just_restarted_ = even_ = false;
}

// A batch that was fetched and not processed is saved as not yet fetched.
Dict Loop::state_dict() const {
  const int64_t unprocessed = stage_ == Stage::process ? 1 : 0;
  Dict state{{"version", kEngineStateVersion},
             {"iteration", state_.iteration - unprocessed},
             {"epoch", state_.epoch},
             {"iteration_in_epoch", state_.iteration_in_epoch - unprocessed},
             {"epoch_length", saved_limit(state_.epoch_length)},
             {"epoch_length_given", length_given_},
             {"max_epochs", saved_limit(state_.max_epochs)},
             {"max_iters", saved_limit(state_.max_iters)},
             {"optimizer_steps", state_.optimizer_steps},
             {"skipped_steps", state_.skipped_steps},
             {"next", stage_ == Stage::open_epoch    ? "epoch"
                      : stage_ == Stage::close_epoch ? "epoch_completed"
                                                     : "iteration"},
             {"epoch_cut", epoch_cut_},
             {"interrupted", is_interrupted()},
             {"terminate_epoch", ((requests_ | agreed_requests_) & kTerminateEpoch) != 0},
             {"seconds", state_.times.run},
             {"epoch_began", epoch_began_},
             {"metrics", state_.metrics},
             {"event_counts", dispatcher.counts()},
             {"data", cursor_.state_dict(holds_batch())},
             {"shared", shared_},
             // Another engine saves this one between two of its runs.
             {"idle", !is_running() && !restored_ && outermost_engine() != nullptr},
             {"history", Dict{{"runs", history_.runs},
                              {"restarts", history_.restarts},
                              {"more_epochs", history_.is_more_epochs}}}};
  tracker.save_to(state);
  return state;
}

void Loop::load_state_dict(const Dict& saved) {
  if (busy_ && status_ != LoopStatus::starting) {
    fail(kLoadingState, "the engine is running; load before run, or in a handler of started");
  }
  const Dict state = migrate_engine_state(saved);
  if (state.contains("partial")) {
    fail(kLoadingState,
         "one rank saved this engine alone, without the others' part of its open "
         "window or its metrics; load only the model and the optimizer, or an earlier checkpoint");
  }
  require_loadable_on_these_ranks(state);
  const Dict& history = state.get<Dict>("history");
  const RunHistory loaded{.runs = history.get<int64_t>("runs"),
                          .restarts = history.get<int64_t>("restarts"),
                          .is_more_epochs = history.get<bool>("more_epochs")};
  if (is_running() && asked_.restart && loaded.restarts > 0 && history_.restarts == 0) {
    fail(kLoadingState, "the saved run came after ", loaded.restarts,
         " restarts of its engine, and this is the first;",
         " give each of them an engine and a folder of its own");
  }
  // The run that is starting is planned again, from the saved place.
  const bool starts_leg = is_running() && asked_.more_epochs;
  // A program that starts one run from iteration 0 after another has more to do after a finished
  // one.
  const bool starts_next = is_running() && !starts_leg && loaded.runs > 1 && history_.runs == 1 &&
                           state.get<std::string>("next") == "epoch" &&
                           state.get<int64_t>("epoch") == state_.max_epochs &&
                           same_values(state.at("max_epochs"), state.at("epoch"));
  std::unique_ptr<Source> source = starts_leg || starts_next ? cursor_.take() : nullptr;
  load_counters(state, /*keep_limits=*/is_running() && !starts_leg && !starts_next);
  history_ = loaded;
  // Its `completed` is still to come, even if it has reached its limit.
  if (state.contains("interrupted") && state.get<bool>("interrupted")) failure_ = Unfinished{};
  if (state.contains("from_other_ranks")) shared_by_other_ranks_ = state.get<bool>("shared");
  if (starts_leg) plan_more_epochs(std::move(source), asked_, asked_size_);
  if (is_running()) history_.is_more_epochs = starts_leg;
  if (starts_next || (!is_running() && (state.get<bool>("idle") || !state.get<bool>("begun")))) {
    // Its next run starts again or goes on, as it would have in the saved process.
    restored_ = false;
    ever_started_ = state_.iteration > 0;
  }
  if (!starts_next) return;
  status_ = LoopStatus::idle;
  plan(std::move(source), asked_, Driver::outside, asked_size_);
  status_ = LoopStatus::starting;
}

void Loop::load_counters(const Dict& state, bool keep_limits) {
  constexpr std::string_view where = kLoadingState;
  StateBase loaded{.iteration = state.get<int64_t>("iteration"),
                   .epoch = state.get<int64_t>("epoch"),
                   .iteration_in_epoch = state.get<int64_t>("iteration_in_epoch"),
                   .epoch_length = loaded_limit(state, "epoch_length"),
                   .max_epochs = loaded_limit(state, "max_epochs"),
                   .max_iters = loaded_limit(state, "max_iters"),
                   .optimizer_steps = state.get<int64_t>("optimizer_steps"),
                   .skipped_steps = state.get<int64_t>("skipped_steps"),
                   .metrics = state.get<Dict>("metrics"),
                   .times = {.run = state.get<double>("seconds")},
                   .scaler = state_.scaler};
  if (loaded.iteration < 0 || loaded.epoch < 0 || loaded.epoch_length.value_or(1) < 1) {
    fail(where, "expected counters of at least 0 and an epoch_length of at least 1");
  }
  const std::string& next = state.get<std::string>("next");
  const bool epoch_cut = state.get<bool>("epoch_cut");
  const bool ends_epoch = state.get<bool>("terminate_epoch");
  const bool length_given = state.get<bool>("epoch_length_given");
  const auto epoch_began = state.get<double>("epoch_began");
  if (keep_limits) {
    constexpr std::string_view kAdvice =
        "raise it, or if the program has several runs, call load() first and pass over those that "
        "are done";
    if (!state_.max_iters)
      require_not_behind("max_epochs", state_.max_epochs, loaded.epoch, kAdvice);
    require_not_behind("max_iters", state_.max_iters, loaded.iteration, kAdvice);
    if (length_given_ && loaded.epoch_length && loaded.epoch_length != state_.epoch_length) {
      fail(where, "the saved run had an epoch_length of ", *loaded.epoch_length,
           ", and this one has ", *state_.epoch_length);
    }
    if (!loaded.epoch_length && !length_given && cursor_.has_data())
      loaded.epoch_length = asked_size_;
    loaded.max_epochs = state_.max_epochs;
    loaded.max_iters = state_.max_iters;
  }

  cursor_.load_state_dict(state.get<Dict>("data"));
  tracker.load_from(state);
  dispatcher.forget_broken_events();
  failure_.reset();
  dispatcher.set_counts(state.get<Dict>("event_counts"));
  state_ = std::move(loaded);
  derive_max_epochs();
  stage_ = next == "epoch"             ? Stage::open_epoch
           : next == "epoch_completed" ? Stage::close_epoch
                                       : Stage::open_iteration;
  epoch_cut_ = epoch_cut;
  requests_ &= ~kTerminateEpoch;
  agreed_requests_ = 0;
  if (ends_epoch) request(kTerminateEpoch);
  length_given_ = length_given;
  epoch_began_ = epoch_began;
  restored_ = true;
  ending_ = just_restarted_ = false;
}

}  // namespace firesteel::detail
