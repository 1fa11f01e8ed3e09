#include <thread>

#include "tests/engine/trace.h"

namespace {

using namespace fs::events;
using namespace std::chrono_literals;
using fs::testing::error_of;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Events = fs::testing::EngineTest;

TEST_F(Events, FireInIgnitesOrder) {
  note_events(started | epoch_started | get_batch_started | get_batch_completed |
              iteration_started | iteration_completed | dataloader_stop_iteration |
              epoch_completed | completed);
  engine.run(std::vector{7}, {.max_epochs = 2});
  EXPECT_EQ(notes(),
            "started epoch_started get_batch_started get_batch_completed iteration_started 7 "
            "iteration_completed epoch_completed epoch_started get_batch_started "
            "dataloader_stop_iteration get_batch_completed iteration_started 7 iteration_completed "
            "epoch_completed completed");
}

TEST_F(Events, TheCounterAdvancesAfterTheFetchAndRunsOnAcrossEpochs) {
  engine.on(get_batch_completed | iteration_started,
            [&](auto& e) { note(fs::detail::concat(e.state().epoch, ':', e.state().iteration)); });
  engine.run(std::vector{7, 8}, {.max_epochs = 2});
  EXPECT_EQ(notes(), "1:0 1:1 7 1:1 1:2 8 2:2 2:3 7 2:3 2:4 8");
}

TEST_F(Events, HandlersRunInTheOrderAttachedUnlessTheyAskOtherwise) {
  engine.on(started, [&] { note("last"); }, {.order = fs::Order::last});
  engine.on(started, [&] { note("nothing"); });
  engine.on(started, [&](fs::EngineBase&) { note("base"); });
  engine.on(started, [&](fs::Engine<int, int>&) { note("typed"); });
  engine.on(started, [&] { note("first"); }, {.order = fs::Order::first});
  engine.start(data);
  EXPECT_EQ(notes(), "first nothing base typed last");
}

TEST_F(Events, HandlersCanBeAddedAndRemovedWhileOthersRun) {
  fs::HandlerHandle handle =
      engine.on(iteration_started | iteration_completed, [&] { note("old"); });
  engine.on(iteration_started.once(2), [&] {
    handle.remove();
    engine.on(iteration_started, [&] { note("new"); });
  });
  EXPECT_TRUE(handle.attached());
  engine.run(data);
  EXPECT_EQ(notes(), "old 1 old old 2 new 3");
  EXPECT_FALSE(handle.attached());
}

TEST_F(Events, ADeferredActionRunsAfterAllHandlers) {
  engine.on(iteration_started,
            [&](auto& e) { e.defer([&](fs::EngineBase&) { note("deferred"); }); });
  note_events(iteration_completed | epoch_completed);
  engine.run(std::vector{7});
  EXPECT_EQ(notes(), "7 iteration_completed deferred epoch_completed");
}

TEST_F(Events, UsersFireAndFilterTheirOwn) {
  const fs::Event tick("tick");
  engine.on(iteration_completed, [&](auto& e) { e.fire(tick), e.fire(fs::Event("tick")); });
  note_events(tick.every(3));
  engine.run(data);
  EXPECT_EQ(notes(), "1 2 tick 3 tick");
  EXPECT_EQ(engine.count(tick), 6);
}

TEST(Filters, PassTheirCounts) {
  const auto is_square = [](const fs::EngineBase&, int64_t n) { return n == 4 || n == 9; };
  const std::pair<fs::EventSet, std::vector<int64_t>> cases[] = {
      {iteration_completed.every(4), {4, 8, 12}},
      {iteration_completed.once(7), {7}},
      {iteration_completed.once({9, 2}), {2, 9}},
      {iteration_completed.before(3), {1, 2}},
      {iteration_completed.after(10), {11, 12}},
      {iteration_completed.after(3).before(6), {4, 5}},
      {iteration_completed.every(5).before(12), {5, 10}},  // Ignite gives 1, 6, 11.
      {iteration_completed.when(is_square), {4, 9}},
      {iteration_completed.every(1h), {}},
      {epoch_completed.every(2), {6, 12}},
      {iteration_started.once(1) | epoch_completed.once(3), {1, 9}},
      {(iteration_started | epoch_completed).once(2), {2, 6}}};
  for (const auto& [events, expected] : cases) {
    fs::Engine<> engine([] {});
    std::vector<int64_t> seen;
    engine.on(events, [&] { seen.push_back(engine.state().iteration); });
    engine.run({.max_epochs = 4, .epoch_length = 3});
    EXPECT_EQ(seen, expected);
  }
}

TEST(Filters, APeriodPassesOnceItHasGoneBy) {
  fs::Engine<> engine([] { std::this_thread::sleep_for(2ms); });
  std::vector<int64_t> seen;
  engine.on(iteration_completed.every(1ms), [&] { seen.push_back(engine.state().iteration); });
  engine.run({.epoch_length = 3});
  EXPECT_THAT(seen, ElementsAre(2, 3));
}

TEST(Filters, RejectWhatCouldNeverPass) {
  EXPECT_THAT(error_of([] { started.every(0); }), HasSubstr("at least 1, got 0"));
  EXPECT_THAT(error_of([] { started.once(0); }), HasSubstr("at least 1, got 0"));
  EXPECT_THAT(error_of([] { started.before(-1); }), HasSubstr("at least 0, got -1"));
  EXPECT_THAT(error_of([] { started.every(0s); }), HasSubstr("above 0 seconds"));
  EXPECT_THAT(error_of([] { started.when(nullptr); }), HasSubstr("an empty function"));
}

TEST(Lifetimes, AMovedEngineKeepsItsHandlersAndReferences) {
  fs::HandlerHandle handle;
  std::optional<fs::EngineRef> reference;
  {
    fs::Engine<> first([] {});
    handle = first.on(completed, [](auto& e) { e.state().metrics["done"] = true; });
    reference = first;
    fs::Engine<> second = std::move(first);
    EXPECT_TRUE(second.run({.epoch_length = 1}).metrics.contains("done"));
    EXPECT_EQ(&reference->get(), &second);
  }
  EXPECT_FALSE(handle.attached());
  EXPECT_THAT(error_of([&] { reference->get(); }), HasSubstr("has been destroyed"));
}

using Errors = fs::testing::EngineTest;

TEST_F(Errors, PropagatePastAHandlerAndNameTheirPlace) {
  engine.on(iteration_completed.once(2), [] { throw std::domain_error("broken"); }, {"culprit"});
  note_events(exception_raised | completed);
  try {
    engine.run(data);
    ADD_FAILURE() << "the error was swallowed";
  } catch (const fs::EngineError& error) {
    EXPECT_THAT(error.what(), HasSubstr("handler 'culprit' on iteration_completed failed at "
                                        "iteration 2 (epoch 1): broken"));
    EXPECT_THROW(std::rethrow_exception(error.cause()), std::domain_error);
  }
  EXPECT_EQ(notes(), "1 2 exception_raised");
}

TEST_F(Errors, OneThatIsMarkedHandledEndsTheRunQuietly) {
  engine.on(iteration_completed.once(2), [] { throw std::domain_error("broken"); });
  engine.on(exception_raised, [&](auto& e) {
    note("at " + std::to_string(e.error()->iteration()));
    e.mark_error_handled();
  });
  engine.run(data);
  EXPECT_EQ(notes(), "1 2 at 2");
  engine.run(data);
  EXPECT_EQ(notes(), "3");
}

TEST_F(Errors, NameTheDataAndTheStep) {
  EXPECT_THAT(error_of([&] { engine.run([]() -> int { throw std::domain_error("no file"); }); }),
              HasSubstr("the data failed at iteration 1 (epoch 1): no file"));
  fs::Engine<> failing([] { throw std::domain_error("no memory"); });
  EXPECT_THAT(error_of([&] { failing.run({.epoch_length = 1}); }),
              HasSubstr("the step failed at iteration 1 (epoch 1): no memory"));
}

TEST_F(Errors, AHandlerCannotRunItsOwnEngine) {
  engine.on(epoch_completed, [&] { engine.run(data); });
  EXPECT_THAT(error_of([&] { engine.run(data); }), HasSubstr("the engine is running"));
}

}  // namespace
