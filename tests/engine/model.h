#pragma once

// The engine's rules as docs/engine.md gives them, for the property tests: a run is two plain
// loops, and a stop only adds a few events to them.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <ostream>
#include <set>
#include <string>
#include <vector>

namespace firesteel::testing {

/// Something that happens in a run: an event, or the step.
struct Moment {
  std::string what;
  int64_t epoch = 0;
  int64_t iteration = 0;
  int64_t count = 0;  ///< What a filter tests, or the step's batch.

  bool operator==(const Moment&) const = default;
  friend std::ostream& operator<<(std::ostream& out, const Moment& moment) {
    return out << moment.what << '(' << moment.count << ") at " << moment.epoch << '/'
               << moment.iteration;
  }
};

struct RunPlan {
  int64_t batches = 1;  ///< The data is 1, 2, and so on.
  bool sized = true;
  std::optional<int64_t> epoch_length;
  std::optional<int64_t> max_epochs;
  std::optional<int64_t> max_iters;
  /// The iterations whose step calls `terminate_epoch`.
  std::set<int64_t> cuts;
};

/// All that happens in a run that nothing stops.
inline std::vector<Moment> unbroken_run(const RunPlan& plan) {
  std::vector<Moment> moments;
  int64_t epoch = 0;
  int64_t iteration = 0;
  const auto note = [&](const char* what, int64_t count) {
    moments.push_back({what, epoch, iteration, count});
  };
  const auto out_of_iterations = [&] { return iteration == plan.max_iters; };

  std::optional<int64_t> length = plan.epoch_length;
  if (!length && plan.sized) length = plan.batches;
  int64_t batch = 0;
  int64_t restarts = 0;
  int64_t cuts = 0;
  note("started", epoch);
  while (epoch != plan.max_epochs && !out_of_iterations()) {
    note("epoch_started", ++epoch);
    for (int64_t done = 0; done != length && !out_of_iterations(); ++done) {
      note("get_batch_started", iteration);
      if (batch == plan.batches && !length) {
        length = done;
        break;
      }
      if (batch == plan.batches) {
        note("dataloader_stop_iteration", ++restarts);
        batch = 0;
      }
      note("get_batch_completed", iteration);
      note("iteration_started", ++iteration);
      note("step", ++batch);
      note("iteration_completed", iteration);
      if (plan.cuts.contains(iteration)) {
        note("terminate_single_epoch", ++cuts);
        batch = 0;
        break;
      }
    }
    note("epoch_completed", epoch);
  }
  note("completed", epoch);
  return moments;
}

/// One event of a handler, with a chain of filters.
struct Trigger {
  std::string event;
  std::optional<int64_t> every;
  std::optional<int64_t> before;
  std::optional<int64_t> after;
  std::vector<int64_t> once;
  bool only_odd = false;

  bool passes(const Moment& moment) const {
    const int64_t count = moment.count;
    return moment.what == event && count % every.value_or(1) == 0 &&
           count < before.value_or(count + 1) && count > after.value_or(count - 1) &&
           (once.empty() || std::ranges::count(once, count) > 0) && (!only_odd || count % 2 == 1);
  }
};

struct HandlerPlan {
  std::vector<Trigger> triggers;
  int order = 1;  ///< First, normal or last.
  /// After this many calls, it removes the handler `victim`, which may be itself.
  std::optional<int64_t> removes_after;
  size_t victim = 0;
};

struct Call {
  size_t handler;
  Moment moment;

  bool operator==(const Call&) const = default;
  friend std::ostream& operator<<(std::ostream& out, const Call& call) {
    return out << "handler " << call.handler << " on " << call.moment;
  }
};

inline std::vector<Call> calls_of(const std::vector<HandlerPlan>& handlers,
                                  const std::vector<Moment>& moments) {
  std::vector<Call> calls;
  std::vector<int64_t> times(handlers.size());
  std::set<size_t> removed;
  for (const Moment& moment : moments) {
    for (int order = 0; order < 3; ++order) {
      for (size_t i = 0; i < handlers.size(); ++i) {
        const HandlerPlan& handler = handlers[i];
        const auto passes = [&](const Trigger& trigger) { return trigger.passes(moment); };
        if (handler.order != order || removed.contains(i)) continue;
        if (std::ranges::none_of(handler.triggers, passes)) continue;
        calls.push_back({i, moment});
        if (++times[i] == handler.removes_after) removed.insert(handler.victim);
      }
    }
  }
  return calls;
}

}  // namespace firesteel::testing
