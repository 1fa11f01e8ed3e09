// Random runs against the model of model.h. A failure names its seed.

#include <forward_list>
#include <numeric>
#include <random>

#include "firesteel/engine/engine.h"
#include "tests/engine/model.h"
#include "tests/support/support.h"

namespace firesteel::testing {
namespace {

constexpr int kSeeds = 400;

const std::vector<std::string>& event_names() {
  static const std::vector<std::string> names{"started",
                                              "epoch_started",
                                              "get_batch_started",
                                              "get_batch_completed",
                                              "iteration_started",
                                              "iteration_completed",
                                              "epoch_completed",
                                              "completed",
                                              "dataloader_stop_iteration",
                                              "terminate_single_epoch",
                                              "terminate",
                                              "interrupt",
                                              "exception_raised"};
  return names;
}

// Not the standard's distributions, which differ from one library to the next.
class Dice {
 public:
  explicit Dice(int seed) : bits_(seed) {}
  int64_t from(int64_t least, int64_t most) {
    return least + static_cast<int64_t>(bits_() % (most - least + 1));
  }
  bool one_in(int64_t count) { return from(1, count) == 1; }
  std::optional<int64_t> perhaps(int64_t least, int64_t most) {
    return one_in(3) ? std::optional(from(least, most)) : std::nullopt;
  }

 private:
  std::mt19937 bits_;
};

RunPlan random_run(Dice& dice) {
  RunPlan plan{
      .batches = dice.from(1, 5), .sized = !dice.one_in(3), .epoch_length = dice.perhaps(1, 7)};
  plan.max_iters = dice.perhaps(1, 15);
  if (!plan.max_iters) plan.max_epochs = dice.from(1, 4);
  while (dice.one_in(3)) plan.cuts.insert(dice.from(1, 12));
  return plan;
}

std::vector<HandlerPlan> random_handlers(Dice& dice) {
  std::vector<HandlerPlan> handlers(dice.from(1, 6));
  for (HandlerPlan& handler : handlers) {
    for (const std::string& event : event_names()) {
      if (!dice.one_in(4)) continue;
      Trigger trigger{event, dice.perhaps(1, 3), dice.perhaps(1, 12), dice.perhaps(0, 4)};
      while (dice.one_in(4)) trigger.once.push_back(dice.from(1, 6));
      trigger.only_odd = dice.one_in(6);
      handler.triggers.push_back(trigger);
    }
    handler.order = static_cast<int>(dice.from(0, 2));
    handler.removes_after = dice.perhaps(1, 4);
    handler.victim = dice.from(0, std::ssize(handlers) - 1);
  }
  return handlers;
}

EventSet events_of(const HandlerPlan& handler) {
  EventSet all;
  for (const Trigger& trigger : handler.triggers) {
    EventSet one = Event(trigger.event);
    if (trigger.every) one = one.every(*trigger.every);
    if (trigger.before) one = one.before(*trigger.before);
    if (trigger.after) one = one.after(*trigger.after);
    if (!trigger.once.empty()) one = one.once(trigger.once);
    if (trigger.only_odd) one = one.when([](const EngineBase&, int64_t n) { return n % 2 == 1; });
    all = all | one;
  }
  return all;
}

/// A real engine that follows the plans, and notes what happens.
class Subject {
 public:
  Subject(const RunPlan& plan, const std::vector<HandlerPlan>& handlers)
      : plan_(plan), sized_(plan.batches), times_(handlers.size()) {
    std::iota(sized_.begin(), sized_.end(), 1);
    unsized_.assign(sized_.begin(), sized_.end());
    for (const std::string& name : event_names()) {
      engine.on(Event(name), [this] { note(now()); }, {.order = Order::first});
    }
    for (size_t i = 0; i < handlers.size(); ++i) {
      const auto call = [this, i, handler = handlers[i]] {
        calls.push_back({i, now()});
        if (++times_[i] == handler.removes_after) handles_[handler.victim].remove();
      };
      handles_.push_back(engine.on(events_of(handlers[i]), call,
                                   {.order = static_cast<Order>(handlers[i].order)}));
    }
  }

  RunOptions options() const { return {plan_.max_epochs, plan_.max_iters, plan_.epoch_length}; }
  void run(const RunOptions& limits) {
    plan_.sized ? engine.run(sized_, limits) : engine.run(unsized_, limits);
  }
  void start() {
    plan_.sized ? engine.start(sized_, options()) : engine.start(unsized_, options());
  }

  std::vector<Moment> moments;
  std::vector<Call> calls;
  /// Is called at each moment, with its index.
  std::function<void(size_t)> at_moment = [](size_t) {};
  Engine<int64_t> engine{[this](int64_t batch) {
    if (plan_.cuts.contains(engine.state().iteration)) engine.terminate_epoch();
    note({"step", engine.state().epoch, engine.state().iteration, batch});
  }};

 private:
  Moment now() const {
    const Event event = engine.last_event();
    return {std::string(event.name()), engine.state().epoch, engine.state().iteration,
            engine.count(event)};
  }
  void note(const Moment& moment) {
    moments.push_back(moment);
    at_moment(moments.size() - 1);
  }

  RunPlan plan_;
  std::vector<int64_t> sized_;
  std::forward_list<int64_t> unsized_;
  std::vector<HandlerHandle> handles_;
  std::vector<int64_t> times_;
};

struct RandomCase {
  explicit RandomCase(int seed) : dice(seed) {}

  void check() const {
    EXPECT_EQ(subject.moments, expected);
    EXPECT_EQ(subject.calls, calls_of(handlers, expected));
  }

  Dice dice;
  RunPlan plan = random_run(dice);
  std::vector<HandlerPlan> handlers = random_handlers(dice);
  std::vector<Moment> expected = unbroken_run(plan);
  Subject subject{plan, handlers};
};

void for_each_case(const std::function<void(RandomCase&)>& test) {
  for (int seed = 0; seed < kSeeds && !::testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    RandomCase drawn(seed);
    test(drawn);
  }
}

std::vector<Moment> steps_among(std::vector<Moment> moments) {
  std::erase_if(moments, [](const Moment& moment) { return moment.what != "step"; });
  return moments;
}

TEST(EngineProperty, HandlersRunAsTheirFiltersOrdersAndRemovalsSay) {
  for_each_case([](RandomCase& drawn) {
    drawn.subject.run(drawn.subject.options());
    drawn.check();
  });
}

TEST(EngineProperty, AnOutsideLoopGivesTheSameRun) {
  for_each_case([](RandomCase& drawn) {
    drawn.subject.start();
    size_t steps = 0;
    while (drawn.subject.engine.step()) {
      ASSERT_EQ(steps_among(drawn.subject.moments).size(), ++steps);
    }
    drawn.check();
  });
}

TEST(EngineProperty, StopsAnywhereAddOnlyTheirOwnEvents) {
  for_each_case([](RandomCase& drawn) {
    std::map<size_t, bool> terminates_at;
    int64_t terminated = 0;
    int64_t interrupted = 0;
    std::vector<Moment>& moments = drawn.expected;
    // A stop at the very end would be followed by a new run.
    for (size_t i = 0; i + 2 < moments.size(); ++i) {
      if (!drawn.dice.one_in(8)) continue;
      const bool terminates = terminates_at[i] = drawn.dice.one_in(2);
      // The step's own event, and the end of an epoch that it asked for, come first.
      if (moments[i].what == "step") ++i;
      if (moments[i + 1].what == "terminate_single_epoch") ++i;
      const auto add = [&, at = moments[i]](const char* what, int64_t count) {
        moments.insert(moments.begin() + std::ptrdiff_t(++i),
                       {what, at.epoch, at.iteration, count});
      };
      if (terminates) {
        add("terminate", ++terminated);
        add("completed", moments[i].epoch);
        add("started", moments[i].epoch);
      } else {
        add("interrupt", ++interrupted);
      }
    }
    Subject& subject = drawn.subject;
    subject.at_moment = [&](size_t index) {
      if (!terminates_at.contains(index)) return;
      terminates_at[index] ? subject.engine.terminate() : subject.engine.interrupt();
    };
    for (size_t run = 0; run <= terminates_at.size(); ++run) subject.run(subject.options());
    drawn.check();
  });
}

TEST(EngineProperty, RaisingTheLimitGoesOnWithTheSameSteps) {
  for_each_case([](RandomCase& drawn) {
    RunOptions options = drawn.subject.options();
    int64_t& limit = options.max_iters ? *options.max_iters : *options.max_epochs;
    for (const int64_t last = std::exchange(limit, 0); limit < last;) {
      limit = drawn.dice.from(limit + 1, last);
      drawn.subject.run(options);
    }
    EXPECT_EQ(steps_among(drawn.subject.moments), steps_among(drawn.expected));
  });
}

TEST(EngineProperty, ANewEngineResumesFromAStateSavedAfterAnyEvent) {
  for_each_case([](RandomCase& drawn) {
    const size_t wanted = drawn.dice.from(0, std::ssize(drawn.expected) - 3);
    Subject& first = drawn.subject;
    Dict state;
    std::vector<Moment> joined;
    first.at_moment = [&](size_t index) {
      if (index != wanted) return;
      first.engine.defer([&](EngineBase& settled) {
        state = settled.state_dict();
        joined = first.moments;
      });
    };
    first.run(first.options());

    Subject second(drawn.plan, {});
    second.engine.load_state_dict(state);
    second.run(second.options());
    ASSERT_EQ(second.moments.front().what, "started");
    joined.insert(joined.end(), second.moments.begin() + 1, second.moments.end());
    EXPECT_EQ(joined, drawn.expected);
  });
}

TEST(EngineProperty, ANewEngineResumesFromAnInterruptAnywhere) {
  for_each_case([](RandomCase& drawn) {
    const size_t stop = drawn.dice.from(0, std::ssize(drawn.expected) - 3);
    Subject& first = drawn.subject;
    first.at_moment = [&](size_t index) {
      if (index == stop) first.engine.interrupt();
    };
    first.run(first.options());

    Subject second(drawn.plan, {});
    second.moments = first.moments;
    second.engine.load_state_dict(first.engine.state_dict());
    second.run(second.options());
    EXPECT_EQ(steps_among(second.moments), steps_among(drawn.expected));
  });
}

TEST(EngineProperty, AfterAHandledErrorNoStepIsLostOrRepeated) {
  for_each_case([](RandomCase& drawn) {
    const size_t failing = drawn.dice.from(0, std::ssize(drawn.expected) - 3);
    Subject& subject = drawn.subject;
    subject.at_moment = [&](size_t index) {
      if (index == failing) throw std::runtime_error("planned");
    };
    subject.engine.on(events::exception_raised, [&] { subject.engine.mark_error_handled(); });
    subject.run(subject.options());
    ASSERT_EQ(subject.moments.size(), failing + 2);
    subject.run(subject.options());
    EXPECT_EQ(steps_among(subject.moments), steps_among(drawn.expected));
  });
}

}  // namespace
}  // namespace firesteel::testing
