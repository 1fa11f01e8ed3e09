// A run that an error broke off, and is run again, loses nothing.

#include <torch/torch.h>

#include <atomic>
#include <numeric>

#include "firesteel/data/data_loader.h"
#include "tests/engine/trace.h"

namespace {

using namespace fs::events;
using fs::testing::error_of;
using ::testing::HasSubstr;

class AfterAnError : public fs::testing::EngineTest {
 protected:
  /// Attaches a handler that throws the first time.
  void fail_once(const fs::EventSet& events) {
    engine.on(events, [failed = false]() mutable {
      if (!std::exchange(failed, true)) throw std::runtime_error("broken");
    });
  }

  void defer_note(const fs::EventSet& events, const std::string& word, fs::Phase phase) {
    engine.on(events, [=, this] { engine.defer([=, this](auto&) { note(word); }, word, phase); });
  }

  void run_into_error(const fs::RunOptions& options = {}) {
    EXPECT_THAT(error_of([&] { engine.run(data, options); }), HasSubstr("broken"));
    note("!");
  }
};

TEST_F(AfterAnError, InTheLastEpochsHandlersTheRunIsFinishedAndNotRepeated) {
  fail_once(epoch_completed.once(2));
  note_epochs();
  note_events(completed);
  run_into_error({.max_epochs = 2});
  EXPECT_TRUE(engine.has_unfinished_run());
  EXPECT_EQ(engine.run(data, {.max_epochs = 2}).iteration, 6);
  EXPECT_EQ(notes(), "( 1 2 3 ) ( 1 2 3 ! ) completed");
  EXPECT_FALSE(engine.has_unfinished_run());

  engine.run(data, {.max_epochs = 2});
  EXPECT_EQ(notes(), "( 1 2 3 ) ( 1 2 3 ) completed");
}

TEST_F(AfterAnError, InAHandlerOfCompletedTheRunIsNotRepeated) {
  fail_once(completed);
  note_events(completed);
  run_into_error();
  engine.run(data);
  EXPECT_EQ(notes(), "1 2 3 ! completed");
}

TEST_F(AfterAnError, AStopThatWasAskedForStillHappens) {
  engine.on(epoch_completed.once(1), [&] { engine.terminate(); });
  fail_once(epoch_completed);
  note_epochs();
  note_events(fs::events::terminate | completed);
  run_into_error({.max_epochs = 2});
  engine.run(data, {.max_epochs = 2});
  EXPECT_EQ(notes(), "( 1 2 3 ! ) terminate completed");

  engine.run(data, {.max_epochs = 2});
  EXPECT_EQ(notes(), "( 1 2 3 ) completed");
}

TEST_F(AfterAnError, AStopThatWasUnderWayIsFinished) {
  engine.on(iteration_completed.once(2), [&] { engine.terminate(); });
  fail_once(completed);
  note_events(completed);
  run_into_error();
  engine.run(data);
  EXPECT_EQ(notes(), "1 2 ! completed");
}

TEST_F(AfterAnError, ARestartOwesNothingToTheBrokenRun) {
  auto stop = engine.on(iteration_completed.once(2), [&] {
    engine.terminate();
    engine.defer([&](auto&) { note("late"); });
  });
  fail_once(iteration_completed.once(2));
  run_into_error();
  stop.remove();
  engine.run(data, {.restart = true});
  EXPECT_EQ(notes(), "1 2 ! 1 2 3");
}

TEST_F(AfterAnError, DeferredActionsFollowTheHandlersThatWereLeft) {
  defer_note(iteration_completed.once(2), "save", fs::Phase::save);
  fail_once(iteration_completed.once(2));
  engine.on(iteration_completed.once(2), [&] { note("handler"); });
  defer_note(iteration_completed.once(2), "log", fs::Phase::log);
  run_into_error();
  engine.run(data);
  EXPECT_EQ(notes(), "1 2 ! handler log save 3");
}

TEST_F(AfterAnError, InADeferredActionTheLaterOnesStillRun) {
  engine.on(epoch_completed,
            [&] { engine.defer([](auto&) { throw std::runtime_error("broken"); }); });
  defer_note(epoch_completed, "save", fs::Phase::save);
  run_into_error();
  engine.run(data);
  EXPECT_EQ(notes(), "1 2 3 ! save");
}

TEST_F(AfterAnError, WhatTheStartAndTheEndDeferRunsOnce) {
  defer_note(started, "open", fs::Phase::log);
  fail_once(started);
  defer_note(completed, "close", fs::Phase::release);
  fail_once(completed);
  run_into_error();
  run_into_error();
  engine.run(data);
  EXPECT_EQ(notes(), "! open 1 2 3 ! open close");
}

TEST_F(AfterAnError, InTheStepWhatWasDeferredRunsOnceAfterItsRepetition) {
  bool failed = false;
  engine = fs::Engine<int, int>([&](fs::EngineBase& self, int& batch) {
    self.defer([&](auto&) { note("step's"); });
    if (!std::exchange(failed, true)) throw std::runtime_error("broken");
    note(std::to_string(batch));
    return batch;
  });
  defer_note(iteration_started, "handler's", fs::Phase::log);
  data = {1};
  run_into_error();
  engine.run(data);
  EXPECT_EQ(notes(), "! 1 step's handler's");
}

// Samples 0 to 9, of which 6 cannot be had the first time.
class AFailedSample : public ::testing::Test {
 protected:
  int64_t read(int64_t index) {
    if (index == 6 && !failed_.exchange(true)) throw std::runtime_error("unreadable");
    return index;
  }

  template <class Engine, class Data>
  void expect_two_whole_epochs(Engine& engine, Data& data) {
    std::vector<int64_t> ends;
    engine.on(epoch_completed, [&] { ends.push_back(std::ssize(seen)); });
    EXPECT_THAT(error_of([&] { engine.run(data, {.max_epochs = 2}); }), HasSubstr("unreadable"));
    EXPECT_EQ(engine.run(data, {.max_epochs = 2}).iteration, 20);
    EXPECT_THAT(seen, ::testing::ElementsAreArray(
                          {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9}));
    EXPECT_THAT(ends, ::testing::ElementsAre(10, 20));
  }

  void expect_it_of_a_loader(int64_t workers) {
    fs::DataLoader loader(10, [this](int64_t index) { return torch::tensor(read(index)); },
                          {.workers = workers});
    auto engine = fs::make_engine<at::Tensor>(
        [this](const at::Tensor& batch) { seen.push_back(batch.item<int64_t>()); });
    expect_two_whole_epochs(engine, loader);
  }

  std::vector<int64_t> seen;

 private:
  std::atomic<bool> failed_ = false;
};

TEST_F(AFailedSample, OfALoaderIsReadAgain) { expect_it_of_a_loader(0); }

TEST_F(AFailedSample, OfALoadersWorkerIsReadAgain) { expect_it_of_a_loader(2); }

TEST_F(AFailedSample, OfALoaderOfLibTorchIsReadAgain) {
  struct Samples : torch::data::Dataset<Samples, int64_t> {
    int64_t get(size_t index) override { return read(static_cast<int64_t>(index)); }
    std::optional<size_t> size() const override { return 10; }
    std::function<int64_t(int64_t)> read;
  };
  Samples samples;
  samples.read = [this](int64_t index) { return read(index); };
  auto loader = torch::data::make_data_loader<torch::data::samplers::SequentialSampler>(samples, 1);
  auto engine = fs::make_engine<std::vector<int64_t>>(
      [this](const std::vector<int64_t>& batch) { seen.push_back(batch.at(0)); });
  expect_two_whole_epochs(engine, loader);
}

TEST_F(AFailedSample, OfAFunctionIsAskedForAgain) {
  auto function = [this, next = int64_t{0}]() mutable -> std::optional<int64_t> {
    if (next == 10) {
      next = 0;
      return std::nullopt;
    }
    read(next);
    return next++;
  };
  auto engine = fs::make_engine<int64_t>([this](int64_t batch) { seen.push_back(batch); });
  expect_two_whole_epochs(engine, function);
}

TEST_F(AFailedSample, OnWhichTheStepThrowsIsGivenToItAgain) {
  std::vector<int64_t> samples(10);
  std::iota(samples.begin(), samples.end(), 0);
  auto engine = fs::make_engine<int64_t>([this](int64_t batch) { seen.push_back(read(batch)); });
  expect_two_whole_epochs(engine, samples);
}

}  // namespace
