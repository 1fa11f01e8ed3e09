// How a run begins: its limits, and whether it goes on from an earlier or a saved one.

#include "firesteel/engine/loop.h"

namespace firesteel::detail {
namespace {

constexpr int64_t kStateVersion = 1;

void require_positive(std::string_view name, std::optional<int64_t> value) {
  if (value && *value < 1) fail("Engine::run", "expected ", name, " of at least 1, got ", *value);
}

void require_not_behind(std::string_view name, std::optional<int64_t> limit, int64_t reached) {
  if (limit && *limit < reached) {
    fail("Engine::run", "expected ", name, " of at least ", reached, ", which the run has reached,",
         " got ", *limit, "; pass .restart = true to start a new run");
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
  if (options.max_epochs && options.max_iters) {
    fail("Engine::run", "expected max_epochs or max_iters, got both");
  }
  const std::optional<int64_t> size = agree_on_data(source ? source.get() : cursor_.source());
  if (size == 0) {
    fail("Engine::run", "expected data with at least one batch, got none");
  }

  const bool finished =
      !is_running() && phase_ == Phase::open_epoch && (ending_ || limit_reached());
  const bool raised = options.max_iters ? *options.max_iters > state_.iteration
                                        : options.max_epochs.value_or(0) > state_.epoch ||
                                              (epoch_cut_ && options.max_epochs == state_.epoch);
  const bool goes_on = !options.restart && (restored_ || (ever_started_ && (!finished || raised)));
  const bool has_data = source || cursor_.has_data();
  if (!options.restart && (goes_on || ever_started_)) {
    require_not_behind("max_epochs", options.max_epochs, state_.epoch);
    require_not_behind("max_iters", options.max_iters, state_.iteration);
  }
  if (!has_data && driver == Driver::engine && !options.epoch_length &&
      !(goes_on && length_given_)) {
    fail("Engine::run", "expected data, or an epoch_length for a run with none; got neither");
  }
  const bool mid_epoch = goes_on && (phase_ != Phase::open_epoch || epoch_cut_);
  if (mid_epoch && options.epoch_length && state_.epoch_length &&
      options.epoch_length != state_.epoch_length) {
    fail("Engine::run", "expected the epoch_length of the unfinished epoch, ", *state_.epoch_length,
         ", got ", *options.epoch_length, "; pass .restart = true to start a new run");
  }

  const auto earlier_size = cursor_.size();
  cursor_.set_shared(shared_);
  if (!goes_on) {
    reset();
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

  if (!goes_on || status_ == Status::idle) {
    status_ = Status::starting;
    requests_ |= agreed_requests_.exchange(0);
    requests_ &= goes_on ? kTerminateEpoch : 0;
  }
  ending_ = false;
  ever_started_ = true;
}

void Loop::reset() {
  auto scaler = std::move(state_.scaler);
  state_ = StateBase{.scaler = std::move(scaler)};
  dispatcher.set_counts({});
  phase_ = Phase::open_epoch;
  restored_ = epoch_cut_ = just_restarted_ = length_given_ = false;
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
  cursor_.replace(std::move(source));
  just_restarted_ = even_ = false;
}

// A batch that was fetched and not processed is saved as not yet fetched.
Dict Loop::state_dict() const {
  const int64_t unprocessed = phase_ == Phase::process ? 1 : 0;
  return {{"version", kStateVersion},
          {"iteration", state_.iteration - unprocessed},
          {"epoch", state_.epoch},
          {"iteration_in_epoch", state_.iteration_in_epoch - unprocessed},
          {"epoch_length", saved_limit(state_.epoch_length)},
          {"epoch_length_given", length_given_},
          {"max_epochs", saved_limit(state_.max_epochs)},
          {"max_iters", saved_limit(state_.max_iters)},
          {"optimizer_steps", state_.optimizer_steps},
          {"skipped_steps", state_.skipped_steps},
          {"next", phase_ == Phase::open_epoch    ? "epoch"
                   : phase_ == Phase::close_epoch ? "epoch_completed"
                                                  : "iteration"},
          {"epoch_cut", epoch_cut_},
          {"terminate_epoch", ((requests_ | agreed_requests_) & kTerminateEpoch) != 0},
          {"seconds", state_.times.run},
          {"epoch_began", epoch_began_},
          {"metrics", state_.metrics},
          {"event_counts", dispatcher.counts()},
          {"data", cursor_.state_dict(holds_batch())},
          {"tracked", tracker.state_dict()}};
}

void Loop::load_state_dict(const Dict& state) {
  constexpr std::string_view where = "Engine::load_state_dict";
  if (busy_ && status_ != Status::starting) {
    fail(where, "the engine is running; load before run, or in a handler of started");
  }
  if (const auto version = state.get<int64_t>("version"); version != kStateVersion) {
    fail(where, "expected state of version ", kStateVersion, ", got ", version,
         "; it needs a newer Firesteel");
  }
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
  const bool ends_epoch = state.contains("terminate_epoch") && state.get<bool>("terminate_epoch");
  const bool length_given = state.get<bool>("epoch_length_given");
  const auto epoch_began = state.get<double>("epoch_began");
  if (is_running()) {
    if (!state_.max_iters) require_not_behind("max_epochs", state_.max_epochs, loaded.epoch);
    require_not_behind("max_iters", state_.max_iters, loaded.iteration);
    if (length_given_ && loaded.epoch_length && loaded.epoch_length != state_.epoch_length) {
      fail(where, "the saved run had an epoch_length of ", *loaded.epoch_length,
           ", and this one has ", *state_.epoch_length);
    }
    loaded.max_epochs = state_.max_epochs;
    loaded.max_iters = state_.max_iters;
  }

  cursor_.load_state_dict(state.get<Dict>("data"));
  tracker.load_state_dict(state.get<Dict>("tracked"));
  dispatcher.set_counts(state.get<Dict>("event_counts"));
  state_ = std::move(loaded);
  derive_max_epochs();
  phase_ = next == "epoch"             ? Phase::open_epoch
           : next == "epoch_completed" ? Phase::close_epoch
                                       : Phase::open_iteration;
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
