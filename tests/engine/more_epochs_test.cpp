#include <torch/torch.h>

#include <forward_list>

#include "firesteel/data/tensor_loader.h"
#include "tests/engine/trace.h"

namespace {

using namespace fs::events;
using fs::testing::error_of;
using ::testing::HasSubstr;
using MoreEpochs = fs::testing::EngineTest;

TEST_F(MoreEpochs, GoOnWithTheCountersOnDataOfAnyLength) {
  note_epochs();
  engine.run(data, {.more_epochs = 2});
  EXPECT_EQ(notes(), "( 1 2 3 ) ( 1 2 3 )");
  engine.run(std::vector{4, 5}, {.more_epochs = 1});
  EXPECT_EQ(notes(), "( 4 5 )");
  const auto& state = engine.run(std::forward_list{6, 7, 8, 9}, {.more_epochs = 2});
  EXPECT_EQ(notes(), "( 6 7 8 9 ) ( 6 7 8 9 )");
  EXPECT_EQ(std::tie(state.iteration, state.epoch, state.max_epochs), std::tuple(16, 5, 5));
}

TEST_F(MoreEpochs, FollowARunWithALimitAndAreFollowedByOne) {
  engine.on(iteration_completed.every(4), [&] { note("fourth"); });
  engine.run(data, {.max_epochs = 1});
  engine.run(std::vector{4, 5, 6}, {.more_epochs = 1});
  EXPECT_EQ(engine.run(data, {.max_epochs = 3}).iteration, 9);
  EXPECT_EQ(notes(), "1 2 3 4 fourth 5 6 1 2 fourth 3");
}

TEST_F(MoreEpochs, TakeALengthForEndlessDataAndForNone) {
  note_epochs();
  engine.run([next = 0]() mutable { return ++next; }, {.epoch_length = 2, .more_epochs = 2});
  EXPECT_EQ(notes(), "( 1 2 ) ( 3 4 )");
  EXPECT_EQ(engine.run(data, {.more_epochs = 1}).epoch_length, 3);

  fs::Engine<> without_data([] {});
  without_data.run({.epoch_length = 4, .more_epochs = 1});
  EXPECT_EQ(without_data.run({.more_epochs = 2}).iteration, 12);
}

TEST_F(MoreEpochs, ThatWereInterruptedAreFinishedFirst) {
  note_epochs();
  engine.on(iteration_completed.once(4), [&] { engine.interrupt(); });
  engine.run(data, {.more_epochs = 2});
  EXPECT_TRUE(engine.has_unfinished_run());
  engine.run(data, {.more_epochs = 2});
  EXPECT_EQ(notes(), "( 1 2 3 ) ( 1 2 3 )");
  EXPECT_EQ(engine.run(data, {.more_epochs = 1}).epoch, 3);
}

TEST_F(MoreEpochs, ThatAnErrorBrokeOffAreFinishedFirst) {
  for (const fs::EventSet& at : {iteration_completed.once(2), epoch_completed.once(1),
                                 iteration_started.once(6), epoch_completed.once(2)}) {
    int steps = 0;
    auto counter = fs::make_engine<int>([&](int /*batch*/) { ++steps; });
    counter.on(at, [] { throw std::runtime_error("broken"); });
    EXPECT_THAT(error_of([&] { counter.run(data, {.more_epochs = 2}); }), HasSubstr("broken"));
    EXPECT_EQ(counter.run(data, {.more_epochs = 2}).epoch, 2);
    EXPECT_EQ(steps, 6);
  }
}

TEST_F(MoreEpochs, AreAllNewAfterATerminatedRun) {
  note_epochs();
  engine.on(epoch_completed.once(1) | iteration_completed.once(10), [&] { engine.terminate(); });
  engine.run(data, {.more_epochs = 5});
  EXPECT_TRUE(engine.was_terminated());
  EXPECT_FALSE(engine.has_unfinished_run());
  engine.run(std::vector{4, 5, 6}, {.more_epochs = 2});
  EXPECT_FALSE(engine.was_terminated());
  EXPECT_EQ(notes(), "( 1 2 3 ) ( 4 5 6 ) ( 4 5 6 )");

  engine.run(data, {.more_epochs = 2});
  engine.run(std::vector{7, 8}, {.more_epochs = 1});
  EXPECT_EQ(notes(), "( 1 ) ( 7 8 )");
}

TEST_F(MoreEpochs, GoOnFromALoadedState) {
  engine.run(data, {.more_epochs = 2});
  const fs::Dict saved = engine.state_dict();
  std::vector<int> seen;
  auto resumed = fs::make_engine<int>([&](int batch) { seen.push_back(batch); });
  resumed.load_state_dict(saved);
  EXPECT_FALSE(resumed.has_unfinished_run());
  const auto& state = resumed.run(std::vector{4, 5}, {.more_epochs = 1});
  EXPECT_EQ(std::tie(state.iteration, state.epoch), std::tuple(8, 3));
  EXPECT_THAT(seen, ::testing::ElementsAre(4, 5));
}

TEST_F(MoreEpochs, ShuffleANewLoaderAsTheNextPassOfOne) {
  const auto loader = [] {
    return fs::TensorLoader(torch::arange(8), torch::arange(8), {.shuffle = true, .seed = 3});
  };
  std::vector<int64_t> expected;
  fs::TensorLoader one = loader();
  for (int pass = 0; pass < 3; ++pass) {
    for (const auto& batch : one) expected.push_back(batch.data.item<int64_t>());
  }
  std::vector<int64_t> seen;
  auto reader = fs::make_engine<torch::data::Example<>>(
      [&](const torch::data::Example<>& batch) { seen.push_back(batch.data.item<int64_t>()); });
  for (int run = 0; run < 3; ++run) reader.run(loader(), {.more_epochs = 1});
  EXPECT_EQ(seen, expected);
}

TEST_F(MoreEpochs, AreRefusedBesideAnotherLimit) {
  note_events(started);
  const std::pair<fs::RunOptions, std::string> cases[] = {
      {{.more_epochs = 0}, "more_epochs of at least 1, got 0"},
      {{.max_epochs = 2, .more_epochs = 1}, "got both"},
      {{.max_iters = 2, .more_epochs = 1}, "got both"},
      {{.restart = true, .more_epochs = 1}, "got both"}};
  for (const auto& wrong : cases)
    EXPECT_THAT(error_of([&] { engine.run(data, wrong.first); }), HasSubstr(wrong.second));
  EXPECT_THAT(error_of([&] { engine.run({.more_epochs = 1}); }), HasSubstr("expected data"));
  EXPECT_EQ(notes(), "");
}

}  // namespace
