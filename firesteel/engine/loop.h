#pragma once

// The run loop, as a state machine: it can stop after any event and go on from there.

#include <atomic>
#include <chrono>
#include <deque>
#include <future>
#include <map>
#include <typeindex>

#include "firesteel/distributed/hosts.h"
#include "firesteel/engine/cursor.h"
#include "firesteel/engine/dispatcher.h"
#include "firesteel/engine/tracker.h"

namespace firesteel::detail {

/// How the current run stands to the engine's earlier ones.
struct RunHistory {
  int64_t runs = 1;             ///< The runs that have started from iteration 0, this one included.
  int64_t restarts = 0;         ///< Those of them that `.restart` started, after the first.
  bool is_restart = false;      ///< The call of `run` now under way made such a restart.
  bool is_more_epochs = false;  ///< Its limit comes from `more_epochs`.
  bool is_new_leg = false;      ///< It follows an earlier run on new data, and does not finish one.
  bool is_stopping = false;     ///< It is ending by `terminate`.
};

class Loop {
 public:
  enum Request : uint8_t { kTerminate = 1, kTerminateEpoch = 2, kInterrupt = 4 };
  enum class Driver : uint8_t { engine, outside };

  Loop(StateBase& state, std::function<void(EngineBase&)> step);

  /// Checks the options, and decides whether the last run goes on or a new one starts.
  void prepare(std::unique_ptr<Source> source, const RunOptions& options, Driver driver);
  void run(EngineBase& engine);
  void start(EngineBase& engine);
  bool step(EngineBase& engine, const std::function<void()>* store_batch);
  void finish(EngineBase& engine);
  void set_source(std::unique_ptr<Source> source);

  void request(Request request) noexcept { requests_.fetch_or(request); }
  void defer(std::function<void(EngineBase&)> action, std::string name, Phase phase);
  void track(std::string name, AnyStateful object, Tracking tracking);
  bool is_running() const { return status_ != LoopStatus::idle; }
  bool has_unfinished_run() const {
    // More epochs that `terminate` ended in this process are over.
    if (history_.is_more_epochs && history_.is_stopping && !failure_) return false;

    return (ever_started_ || restored_) && (!is_at_end() || failure_ || is_interrupted());
  }
  bool is_at_end() const { return stage_ == Stage::open_epoch && (ending_ || limit_reached()); }
  /// Whether it is known that `epoch_completed` follows the current iteration.
  bool is_last_of_epoch() const {
    return epoch_is_over() || ((requests_ | agreed_requests_) & kTerminateEpoch) != 0;
  }
  const RunHistory& history() const { return history_; }
  /// Whether it has an evaluation step and no training step. Such an engine starts each run from
  /// iteration 0.
  bool is_evaluator() const { return evaluates && !trains; }
  void share_with_ranks(WhenIdle when_idle) { when_idle_ = when_idle; }
  bool is_shared() const { return shared_; }
  /// Keeps the rest of this run in step with the other hosts of a slice. Each must call it.
  void join_hosts();
  bool has_joined_hosts() const { return with_hosts_; }
  /// Whether other ranks or hosts run the same iterations, and stop together with this process.
  bool decides_with_others() const { return shared_ || with_hosts_; }
  bool is_in_step() const { return in_step_; }
  /// Whether this host has asked to terminate, and waits for the others to hear of it.
  bool awaits_termination() const;
  /// Whether the run is shared, and no loader splits its batches among the ranks.
  bool reads_own_data() const { return shared_ && !cursor_.splits_batches(); }
  const EngineError* error() const { return error_; }
  void mark_error_handled();

  Dict state_dict() const;
  void load_state_dict(const Dict& saved);
  /// As `AnyStateful::merge_ranks`.
  static Dict merge_ranks(const Dict& first, const std::vector<Dict>& shares);

  Dispatcher dispatcher;
  Tracker tracker;
  std::map<std::type_index, std::shared_ptr<void>> parts;
  bool evaluates = false;
  bool trains = false;
  std::shared_ptr<EngineBase*> owner = std::make_shared<EngineBase*>();  // For EngineRef.

 private:
  using Clock = std::chrono::steady_clock;
  /// What happens next.
  enum class Stage : uint8_t { open_epoch, open_iteration, fetch, advance, process, close_epoch };
  enum class LoopStatus : uint8_t { idle, starting, running };
  enum class Until : uint8_t { started, one_iteration, end };

  /// What has deferred an action. A run's `started` and its last events fire again after an error.
  enum class Origin : uint8_t { start_or_end, step, handler };
  struct Deferred {
    std::function<void(EngineBase&)> call;
    std::string name;
    Origin origin;
  };
  using Agenda = std::multimap<Phase, Deferred>;

  /// The work that an error left undone. The next `run` that continues this one does it first.
  struct Unfinished {
    Agenda deferred;
    bool was_stopping = false;
  };

  void require_not_busy(std::string_view where) const;
  void plan(std::unique_ptr<Source> source, const RunOptions& options, Driver driver,
            std::optional<int64_t> size);
  void plan_more_epochs(std::unique_ptr<Source> source, const RunOptions& options,
                        std::optional<int64_t> size);
  void reset(bool is_restart);
  void load_counters(const Dict& state, bool keep_limits);
  void require_place_on_these_ranks();
  void require_loadable_on_these_ranks(const Dict& state) const;
  void set_limits(const RunOptions& options, bool unlimited);
  void derive_max_epochs();
  bool is_interrupted() const {
    return status_ == LoopStatus::running && dispatcher.last_event() == events::interrupt;
  }
  bool limit_reached() const;
  bool epoch_is_over() const;
  bool holds_batch() const { return stage_ == Stage::advance || stage_ == Stage::process; }

  /// Returns whether an iteration ran.
  bool drive(EngineBase& engine, Until until);
  void advance_until(EngineBase& engine, Until until, bool& stepped);
  bool serve_requests(EngineBase& engine);
  void open_epoch(EngineBase& engine);
  void fetch(EngineBase& engine);
  void process(EngineBase& engine);
  void close_epoch(EngineBase& engine);
  void complete(EngineBase& engine);
  void settle(EngineBase& engine);
  void update_times();
  void recover(EngineBase& engine, const EngineError& error);
  void note_failure();
  void choose_way_on();
  void catch_up(EngineBase& engine);

  /// Decides whether the run is shared, and returns the size of the longest rank's data.
  std::optional<int64_t> agree_on_data(const Source* source);
  /// What follows an agreement. Hosts do not wait for one that a step follows.
  enum class Next : uint8_t { iteration, epoch, other };
  void agree_on_requests(std::string_view what, Next next = Next::other);
  void vote_with_hosts(std::string_view what, const Agreement& own, Next next);
  void follow_first_host();
  void accept(const Agreement& agreed);
  /// Returns whether any rank has a batch.
  bool fetch_shared();
  std::atomic<uint8_t>& due_requests() {
    return decides_with_others() ? agreed_requests_ : requests_;
  }
  bool skips_iteration() const { return state_.stand_in && when_idle_ == WhenIdle::skip; }

  StateBase& state_;
  std::function<void(EngineBase&)> step_;
  Cursor cursor_{tracker};
  Agenda deferred_;
  Origin origin_ = Origin::handler;  // Outside the step.
  std::optional<Unfinished> failure_;
  RunHistory history_;
  RunOptions asked_;  // Of the call of `run` under way.
  std::optional<int64_t> asked_size_;
  std::atomic<uint8_t> requests_{0};
  const std::function<void()>* store_batch_ = nullptr;

  LoopStatus status_ = LoopStatus::idle;
  Stage stage_ = Stage::open_epoch;
  bool busy_ = false;     // The loop is on the stack.
  int64_t began_at_ = 0;  // The iteration at which `started` last fired.
  bool in_step_ = false;
  bool may_repeat_step_ = false;  // The step has failed before any of its gradients were used.
  bool ever_started_ = false;
  bool restored_ = false;        // The state was loaded, and no run has used it yet.
  bool epoch_cut_ = false;       // `max_iters` ended the last epoch early.
  bool ending_ = false;          // The data is used up, or `finish` was called.
  bool just_restarted_ = false;  // The pass has given no batch since it began again.
  bool length_given_ = false;

  std::optional<WhenIdle> when_idle_;
  bool shared_ = false;
  bool even_ = false;  // Every rank's data is known to have the same length.
  std::atomic<uint8_t> agreed_requests_{0};
  bool with_hosts_ = false;
  struct OpenVote {
    HostVote vote;
    bool asks_to_terminate;
  };
  std::deque<OpenVote> open_votes_;  // The oldest first.
  /// The state was loaded from another number of ranks, which had shared the run or had not.
  std::optional<bool> shared_by_other_ranks_;

  const EngineError* error_ = nullptr;
  bool error_handled_ = false;
  Clock::time_point clock_;
  double epoch_began_ = 0;  // In the seconds of `times.run`.
};

/// Notes `write` as the checkpoint write that this thread has begun last, in a run or outside one.
/// Returns the write before it, which is not `valid()` if this process has begun none on the
/// thread.
std::shared_future<void> exchange_last_write(std::shared_future<void> write);

/// A clock that reads the same on all ranks or hosts, so that a filter by time passes on all of
/// them in the same iteration. It advances whenever they agree on whether to stop.
std::chrono::steady_clock::time_point agreed_now();

}  // namespace firesteel::detail
