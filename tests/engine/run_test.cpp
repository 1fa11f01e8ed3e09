#include <forward_list>

#include "tests/engine/trace.h"

namespace {

using namespace fs::events;
using fs::testing::error_of;
using ::testing::HasSubstr;
using Limits = fs::testing::EngineTest;
using Data = fs::testing::EngineTest;
using Stopping = fs::testing::EngineTest;
using OutsideLoop = fs::testing::EngineTest;

TEST_F(Limits, AnEpochEndsByCountAndTheDataGoesOn) {
  note_epochs();
  engine.on(dataloader_stop_iteration, [&] { note("dry"); });
  const std::pair<fs::RunOptions, std::string> cases[] = {
      {{}, "( 1 2 3 )"},
      {{.max_epochs = 2}, "( 1 2 3 ) ( dry 1 2 3 )"},
      {{.max_epochs = 3, .epoch_length = 2}, "( 1 2 ) ( 3 dry 1 ) ( 2 3 )"},
      {{.epoch_length = 5}, "( 1 2 3 dry 1 2 )"},
      {{.max_iters = 3}, "( 1 2 3 )"},
      {{.max_iters = 4}, "( 1 2 3 ) ( dry 1 )"}};  // Ignite leaves this epoch open.
  for (auto [options, expected] : cases) {
    options.restart = true;
    engine.run(data, options);
    EXPECT_EQ(notes(), expected);
  }
}

TEST_F(Limits, TheStateDescribesTheRun) {
  engine.on(epoch_completed, [](auto& e) { e.state().metrics["last"] = e.state().output; });
  const auto& state = engine.run(data, {.max_iters = 5});
  EXPECT_EQ(std::tie(state.iteration, state.epoch, state.batch, state.output),
            std::tuple(5, 2, 2, 20));
  EXPECT_EQ(std::tie(state.epoch_length, state.max_epochs, state.max_iters), std::tuple(3, 2, 5));
  EXPECT_EQ(state.metrics.get<int>("last"), 20);
  EXPECT_GT(state.times.epoch, 0);
  EXPECT_GT(state.times.run, state.times.epoch);
}

TEST_F(Limits, AFinishedRunStartsAgainUnlessItsLimitIsRaised) {
  engine.run(data, {.max_epochs = 2});
  notes();
  EXPECT_EQ(engine.run(data, {.max_epochs = 3}).iteration, 9);
  EXPECT_EQ(notes(), "1 2 3");
  EXPECT_EQ(engine.run(data, {.max_epochs = 3}).iteration, 9);
  EXPECT_EQ(notes(), "1 2 3 1 2 3 1 2 3");
  EXPECT_THAT(error_of([&] { engine.run(data, {.max_epochs = 1}); }), HasSubstr(".restart = true"));
}

TEST_F(Limits, WrongOnesAreRefusedBeforeAnyEvent) {
  note_events(started);
  const std::pair<std::function<void()>, std::string> cases[] = {
      {[&] { engine.run(data, {.max_epochs = 0}); }, "max_epochs of at least 1, got 0"},
      {[&] { engine.run(data, {.max_iters = -1}); }, "max_iters of at least 1, got -1"},
      {[&] { engine.run(data, {.epoch_length = 0}); }, "epoch_length of at least 1, got 0"},
      {[&] { engine.run(data, {.max_epochs = 1, .max_iters = 1}); }, "got both"},
      {[&] { engine.run(std::vector<int>()); }, "at least one batch"},
      {[&] { engine.run(); }, "an epoch_length for a run with none"}};
  for (const auto& [call, message] : cases) EXPECT_THAT(error_of(call), HasSubstr(message));
  EXPECT_EQ(notes(), "");
}

TEST_F(Data, WithNoSizeGetsItsLengthFromTheFirstPass) {
  engine.on(epoch_started,
            [&](auto& e) { note(e.state().epoch_length == 2 ? "known" : "unknown"); });
  engine.run(std::forward_list{4, 5}, {.max_epochs = 2});
  EXPECT_EQ(notes(), "unknown 4 5 known 4 5");
}

TEST_F(Data, MayBeEndlessOrAbsent) {
  note_epochs();
  engine.run({.max_epochs = 2, .epoch_length = 1});
  EXPECT_EQ(notes(), "( 0 ) ( 0 )");
  engine.run([next = 0]() mutable { return ++next; }, {.max_epochs = 2, .epoch_length = 2});
  EXPECT_EQ(notes(), "( 1 2 ) ( 3 4 )");
}

TEST_F(Data, MayBeALoaderOfLibTorch) {
  auto loader = torch::data::make_data_loader<torch::data::samplers::SequentialSampler>(
      torch::data::datasets::TensorDataset(torch::arange(5)), 2);
  auto sizes = fs::make_engine<std::vector<torch::data::TensorExample>>(
      [&](std::vector<torch::data::TensorExample>& batch) { note(std::to_string(batch.size())); });
  EXPECT_EQ(sizes.run(loader, {.max_epochs = 2}).epoch_length, 3);
  EXPECT_EQ(notes(), "2 2 1 2 2 1");
}

TEST_F(Data, CanBeReplacedInMidEpoch) {
  note_epochs();
  engine.on(iteration_completed.once(2), [](auto& e) { e.set_data(std::vector{8, 9}); });
  engine.run(data, {.max_epochs = 2});
  EXPECT_EQ(notes(), "( 1 2 8 ) ( 9 8 9 )");
}

TEST_F(Stopping, ARunAfterTerminateGoesOnWhereItStopped) {
  note_epochs();
  note_events(started | fs::events::terminate | completed);
  engine.on(iteration_completed.once(2), [](auto& e) { e.terminate(); });
  engine.run(data, {.max_epochs = 2});
  EXPECT_EQ(notes(), "started ( 1 2 terminate completed");
  EXPECT_EQ(engine.run(data).iteration, 6);
  EXPECT_EQ(notes(), "started 3 ) ( 1 2 3 ) completed");
}

TEST_F(Stopping, TerminateEpochEndsOnlyThatEpoch) {
  note_epochs();
  note_events(terminate_single_epoch);
  engine.on(iteration_completed.once(1), [](auto& e) { e.terminate_epoch(); });
  engine.run(data, {.max_epochs = 2});
  EXPECT_EQ(notes(), "( 1 terminate_single_epoch ) ( 1 2 3 )");
}

TEST_F(Stopping, AnInterruptAtAnyEventChangesNothingButThePause) {
  const fs::EventSet all = started | epoch_started | get_batch_started | get_batch_completed |
                           iteration_started | iteration_completed | dataloader_stop_iteration |
                           epoch_completed;
  note_events(all | completed);
  engine.run(data, {.max_epochs = 2});
  const std::string whole = notes();

  engine.on(all, [](auto& e) { e.interrupt(); });
  int interrupts = 0;
  engine.on(interrupt, [&] { ++interrupts; });
  engine.run(data, {.max_epochs = 2});
  while (engine.is_running() && interrupts < 100) engine.run();
  EXPECT_EQ(notes(), whole);
  EXPECT_EQ(interrupts, 1 + 2 * 2 + 6 * 4 + 1);
}

TEST_F(Stopping, ASavedStateResumesExactlyFromAnyIteration) {
  struct Sum {
    void operator()(fs::Engine<int, int>& e) { total += e.state().output; }
    fs::Dict state_dict() const { return {{"total", total}}; }
    void load_state_dict(const fs::Dict& state) { total = state.get<int>("total"); }
    int total = 0;
  };
  const fs::RunOptions options{.max_epochs = 3, .epoch_length = 2};
  std::vector<fs::Dict> states;
  engine.on(iteration_completed, Sum());
  engine.on(iteration_completed, [&](auto& e) { states.push_back(e.state_dict()); });
  engine.run(data, options);
  ASSERT_EQ(states.size(), 6U);
  const std::vector<int> batches{1, 2, 3, 1, 2, 3};
  for (size_t done = 1; done <= states.size(); ++done) {
    std::vector<int> seen;
    fs::Engine<int, int> resumed([&](int& batch) { return seen.push_back(batch), 10 * batch; });
    resumed.on(iteration_completed, Sum());
    resumed.load_state_dict(states[done - 1]);
    resumed.run(data, options);
    EXPECT_EQ(seen, std::vector(batches.begin() + done, batches.end()));
    EXPECT_EQ(resumed.state_dict().get<fs::Dict>("tracked").get<fs::Dict>("Sum").get<int>("total"),
              120);
  }
}

TEST_F(Stopping, AResumeRefusesOtherData) {
  engine.run(data);
  fs::Engine<int> other([] {});
  other.load_state_dict(engine.state_dict());
  EXPECT_THAT(error_of([&] { other.run(std::vector{1}, {.max_epochs = 2}); }),
              HasSubstr("batch count of 3, and this data has 1"));
}

TEST_F(OutsideLoop, StepsThroughTheSameEvents) {
  note_epochs();
  note_events(started | completed);
  engine.start(std::vector{1, 2}, {.max_epochs = 2});
  while (engine.step()) note("|");
  EXPECT_EQ(notes(), "started ( 1 | 2 ) | ( 1 | 2 ) completed |");
}

TEST_F(OutsideLoop, MayBringItsOwnBatches) {
  note_epochs();
  note_events(started | completed);
  engine.step(5);
  engine.step(6);
  engine.finish();
  EXPECT_EQ(notes(), "started ( 5 6 ) completed");
  EXPECT_FALSE(engine.step(7));
}

}  // namespace
