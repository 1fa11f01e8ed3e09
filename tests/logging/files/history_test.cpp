// A log holds every value of its run, and none of another.

#include <future>
#include <thread>

#include "tests/handlers/helpers.h"
#include "tests/logging/csv.h"

namespace {

using namespace fs::testing;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;
using Path = std::filesystem::path;
namespace events = fs::events;

TEST(History, HasTheLossOfBothTheTrainerAndTheEvaluatorWithNoTags) {
  const torch::nn::Linear model = scalar_model(0);
  const torch::nn::L1Loss loss;
  auto trainer = fs::create_supervised_trainer(model, fs::SGD(model->parameters(), 0), loss);
  auto evaluator = fs::create_supervised_evaluator(model, {{"loss", fs::Loss(loss)}});
  trainer.on(events::started | events::epoch_completed,
             [&] { evaluator.run(ones_with_target(7)); });
  fs::Logger logger(trainer);
  const auto recorder = Recorder::of(logger);
  logger.attach(evaluator);
  logger.attach(trainer);
  trainer.run(ones_with_target(3, 2), {.max_epochs = 2});
  ASSERT_TRUE(logger.flush());
  EXPECT_THAT(recorder->points["loss"], ElementsAre(Pair(2, 3), Pair(4, 3)));
  EXPECT_THAT(recorder->points["evaluator/loss"], ElementsAre(Pair(0, 7), Pair(2, 7), Pair(4, 7)));
}

TEST(History, HasBothValuesOfOneNameAndStep) {
  const torch::nn::Linear model = scalar_model(0);
  auto trainer = counting_engine();
  auto evaluator = fs::create_supervised_evaluator(model, {{"error", fs::MeanAbsoluteError()}});
  trainer.on(events::epoch_completed, [&] {
    evaluator.run(ones_with_target(5));
    evaluator.run(ones_with_target(6));
  });
  fs::Logger logger(trainer);
  const auto recorder = Recorder::of(logger);
  logger.attach(evaluator);
  trainer.run({.max_epochs = 2, .epoch_length = 1});
  ASSERT_TRUE(logger.flush());
  EXPECT_THAT(recorder->points["error"], ElementsAre(Pair(1, 5), Pair(2, 5)));
  EXPECT_THAT(recorder->points["error#2"], ElementsAre(Pair(1, 6), Pair(2, 6)));
}

TEST(History, HasWhatWasDueWhenAHandlerFailed) {
  auto trainer = counting_engine();
  fs::Logger logger(trainer);
  const auto recorder = Recorder::of(logger);
  logger.attach(trainer, {.every = 1});
  trainer.on(events::iteration_completed.once(2), [] { throw std::runtime_error("broken"); },
             {.order = fs::Order::last});
  EXPECT_THAT(error_of([&] { trainer.run({.epoch_length = 4}); }), HasSubstr("broken"));
  trainer.run({.epoch_length = 4});
  ASSERT_TRUE(logger.flush());
  EXPECT_EQ(recorder->points["output"], counted_to(4));
}

// It logs its iteration plus `offset` to `logs`, and saves to `checkpoints`.
struct LoggedRun {
  LoggedRun(const Path& logs, const Path& checkpoints, double offset)
      : trainer(counting_engine(offset)) {
    fs::Logger(trainer, {.folder = logs}).attach(trainer, {.every = 1});
    fs::save_and_resume(trainer, checkpoints, {.quiet = true});
  }

  void run(int64_t epochs) { trainer.run({.max_epochs = epochs, .epoch_length = 2}); }

  fs::Engine<fs::Nothing, double> trainer;
};

TEST(SharedLogFolder, RefusesASecondRunAtTheSameTime) {
  const TemporaryFolder folder;
  LoggedRun first(folder / "logs", folder / "first", 0);
  std::string refusal;
  first.trainer.on(events::iteration_completed.once(3), [&] {
    std::jthread([&] {
      refusal = error_of([&] { LoggedRun(folder / "logs", folder / "second", 100).run(1); });
    }).join();
  });
  first.run(3);
  EXPECT_THAT(refusal, HasSubstr("another run is logging to"));
  EXPECT_EQ(series_in(folder / "logs/metrics.csv")["output"], counted_to(6));
  EXPECT_EQ(count_files(folder / "logs", ".old"), 0);
}

TEST(SharedLogFolder, KeepsTheRowsOfRunsThatTakeTurns) {
  const TemporaryFolder folder;
  const auto all_logs = [&] {
    std::vector<Points> logs;
    for (const auto& entry : std::filesystem::directory_iterator(folder / "logs")) {
      if (entry.path().filename().string().starts_with("metrics."))
        logs.push_back(series_in(entry)["output"]);
    }
    return logs;
  };
  const auto take_turn = [&](const char* name, double offset, int64_t epochs) {
    LoggedRun(folder / "logs", folder / name, offset).run(epochs);
    EXPECT_EQ(series_in(folder / "logs/metrics.csv")["output"], counted_to(2 * epochs, offset));
    EXPECT_GT(count_files(folder / "logs", "tfevents"), 0);
  };
  using ::testing::UnorderedElementsAre;
  take_turn("first", 0, 1);
  take_turn("second", 100, 4);
  EXPECT_THAT(all_logs(), UnorderedElementsAre(counted_to(2), counted_to(8, 100)));
  take_turn("first", 0, 2);
  EXPECT_THAT(all_logs(), UnorderedElementsAre(counted_to(4), counted_to(8, 100)));
  take_turn("second", 100, 5);
  EXPECT_THAT(all_logs(), UnorderedElementsAre(counted_to(4), counted_to(10, 100)));
}

// A sink that does nothing until it is let go.
template <class Sink>
struct Stalled : Sink {
  using Sink::Sink;

  fs::LogSink::LastSteps open(const fs::RunStart& run) override {
    gate.wait();
    return Sink::open(run);
  }

  std::promise<void> let_go;
  std::future<void> gate = let_go.get_future();
};

TEST(StalledSink, GetsEveryNumberAndImageOnceItGoesOn) {
  auto trainer = counting_engine();
  fs::Logger logger(trainer);
  const auto sink = std::make_shared<Stalled<Recorder>>();
  logger.add(sink);
  // Together the images are larger than the queue.
  const auto log_image = [](const fs::EngineBase& engine, fs::Logger& to) {
    to.log_image("picture", torch::full({1024, 1024}, engine.state().iteration, torch::kByte));
  };
  logger.attach(trainer, {.every = 1, .also = {log_image}});
  trainer.on(events::completed, [&] { sink->let_go.set_value(); });
  trainer.run({.epoch_length = 100});
  ASSERT_TRUE(logger.flush());
  EXPECT_EQ(sink->points["output"], counted_to(100));
  Points shades;
  for (const fs::LogRecord& record : sink->records) {
    for (const fs::LogEntry& entry : record.entries) {
      if (const auto* image = std::get_if<fs::LogImage>(&entry.value))
        shades.emplace_back(record.step, image->pixels.back());
    }
  }
  EXPECT_EQ(shades, counted_to(100));
}

// A copy of the folder is what a kill at that moment would leave.
TEST(StalledSink, LeavesNoGapIfResumedRunsAreKilledBeforeItHasOpened) {
  const TemporaryFolder folder;
  const auto run = [&](const char* name, int64_t epochs, const char* left_by_kill) {
    auto trainer = counting_engine();
    const auto sink = std::make_shared<Stalled<fs::CsvLogger>>(folder / name / "metrics.csv");
    fs::Logger(trainer).add(sink).attach(trainer, {.every = 1});
    fs::save_and_resume(trainer, folder / name / "checkpoints",
                        {.write = {.background = false}, .quiet = true});
    trainer.on(events::completed, [&] {
      if (left_by_kill != nullptr) {
        std::filesystem::copy(folder / name, folder / left_by_kill,
                              std::filesystem::copy_options::recursive);
      }
      sink->let_go.set_value();
    });
    trainer.run({.max_epochs = epochs, .epoch_length = 5});
  };
  run("first", 2, nullptr);
  run("first", 4, "second");
  EXPECT_EQ(series_in(folder / "second/metrics.csv")["output"], counted_to(10));
  run("second", 5, "third");
  run("third", 6, nullptr);
  EXPECT_EQ(series_in(folder / "third/metrics.csv")["output"], counted_to(30));
}

}  // namespace
