// What is logged reaches the log with its right value, or the run says that it has not.

#include <atomic>

#include "tests/checkpoint/helpers.h"
#include "tests/handlers/helpers.h"
#include "tests/logging/recorder.h"

namespace {

using namespace fs::testing;
using namespace std::chrono_literals;
using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;
namespace events = fs::events;
namespace nn = torch::nn;

TEST(LoggedLoss, DoesNotHideALabelThatIsOutOfRange) {
  if (device().is_cuda()) GTEST_SKIP() << "CUDA's assertion would spoil the process";
  nn::Linear model(2, 10);
  model->to(device());
  fs::SGD optimizer(model->parameters(), 0.1);
  auto trainer = fs::create_supervised_trainer(model, optimizer, nn::CrossEntropyLoss());
  fs::Logger(trainer).attach(trainer, {.every = 1});
  const Examples data{{torch::ones({1, 2}), torch::tensor({10})}};
  EXPECT_THAT(error_of([&] { trainer.run(data); }), ContainsRegex("out of bounds|expected"));
}

TEST(LoggedGradients, AreThoseOfWholeWindows) {
  const nn::Linear model = scalar_model(3);
  fs::SGD optimizer(model->parameters(), 0);
  auto trainer = fs::create_supervised_trainer(model, optimizer, nn::MSELoss(),
                                               {.gradient_accumulation_steps = 4});
  fs::Logger logger(trainer);
  const auto log = Recorder::of(logger);
  logger.attach(trainer,
                {.every = 2, .also = {fs::GradNormHandler(model), fs::GradsScalarHandler(model)}});
  trainer.run(ones_with_target(0, 11));
  for (const char* name : {"grad_norm", "grads_norm/weight"}) {
    const auto six = ::testing::DoubleNear(6, 1e-5);
    EXPECT_THAT(log->points[name], ElementsAre(Pair(4, six), Pair(8, six), Pair(11, six))) << name;
  }
}

TEST(LoggedVector, BecomesAHistogramIfItIsTooLong) {
  auto trainer = counting_engine();
  fs::Logger logger(trainer);
  const auto log = Recorder::of(logger);
  trainer.on(events::epoch_completed,
             [&] { logger.log("recall", torch::arange(2000.0).to(device())); });
  trainer.run({.epoch_length = 1});
  EXPECT_EQ(log->value<fs::LogHistogram>("recall").sum, 1999 * 1000);
}

/// A trainer that is saved and logged in `folder`.
struct Logged {
  explicit Logged(const TemporaryFolder& folder)
      : logger(trainer, {.folder = folder.path()}),
        saved(fs::save_and_resume(trainer, folder / "checkpoints", {.quiet = true})) {
    logger.attach(trainer, {.every = 1});
  }

  fs::Engine<fs::Nothing, double> trainer = counting_engine();
  fs::Logger logger;
  fs::ResumeHandle saved;
};

/// Its rows in metrics.csv, as "step=value ".
std::string rows_of(const TemporaryFolder& folder, const std::string& name) {
  std::istringstream lines(bytes_in(folder / "metrics.csv"));
  std::string rows;
  for (std::string line; std::getline(lines, line);) {
    if (line.find(',' + name + ',') == std::string::npos) continue;
    rows += line.substr(0, line.find(',')) + '=' + line.substr(line.rfind(',') + 1) + ' ';
  }
  return rows;
}

TEST(ValuesBeforeARun, AreKeptAfterALoadAndABaselineIsLoggedOnce) {
  const TemporaryFolder folder;
  for (int round = 1; round <= 3; ++round) {
    Logged program(folder);
    program.logger.log("baseline", round);
    program.saved.load();
    program.logger.log("win_rate", round);
    program.trainer.run({.epoch_length = 2, .more_epochs = 1});
  }
  EXPECT_EQ(rows_of(folder, "baseline"), "0=1 ");
  EXPECT_EQ(rows_of(folder, "win_rate"), "0=1 2=2 4=3 ");
}

TEST(ValuesWithNoRun, StartALog) {
  const TemporaryFolder folder;
  EXPECT_EQ(warnings_of([&] { Logged(folder).logger.log("accuracy", 0.5); }), "");
  EXPECT_EQ(rows_of(folder, "accuracy"), "0=0.5 ");
}

TEST(ValuesWithNoRun, GoOnWithTheLogOfAFinishedRunThatWasLoaded) {
  const TemporaryFolder folder;
  Logged(folder).trainer.run({.epoch_length = 2});
  {
    Logged program(folder);
    program.saved.load();
    program.logger.log("accuracy", 0.5);
  }
  EXPECT_EQ(rows_of(folder, "output"), "1=1 2=2 ");
  EXPECT_EQ(rows_of(folder, "accuracy"), "2=0.5 ");
}

TEST(ValuesWithNoRun, ArePrintedAndLeaveTheLogOfAnotherRunAlone) {
  const TemporaryFolder folder;
  Logged(folder).trainer.run({.epoch_length = 2});
  const std::string before = bytes_in(folder / "metrics.csv");
  EXPECT_THAT(warnings_of([&] { Logged(folder).logger.log("accuracy", 0.5); }),
              AllOf(HasSubstr("a folder of its own"), HasSubstr("accuracy = 0.5")));
  EXPECT_EQ(bytes_in(folder / "metrics.csv"), before);
}

struct OnAFullDisk : Recorder {
  std::filesystem::path location() const override { return folder / "log"; }
  void write(std::span<const fs::LogRecord> batch) override {
    if (failures-- > 0) throw std::runtime_error("no space left");
    Recorder::write(batch);
  }

  TemporaryFolder folder;
  std::atomic<int> failures = 0;
};

TEST(LogFile, IsTriedAgainBeforeTheRunEnds) {
  const auto sink = std::make_shared<OnAFullDisk>();
  sink->failures = 2;
  auto trainer = counting_engine();
  fs::Logger(trainer).add(sink).attach(trainer, {.every = 1});
  trainer.run({.epoch_length = 2});
  EXPECT_THAT(sink->points["output"], ElementsAre(Pair(1, 1), Pair(2, 2)));
}

TEST(LogFile, ThatCannotBeWrittenFailsTheRunAfterItsLastCheckpoint) {
  const auto sink = std::make_shared<OnAFullDisk>();
  sink->failures = 1'000'000;
  auto trainer = counting_engine();
  fs::Logger(trainer, {.flush_timeout = 1s}).add(sink).attach(trainer, {.every = 1});
  fs::save_and_resume(trainer, sink->folder / "checkpoints");
  EXPECT_THAT(error_of([&] { trainer.run({.epoch_length = 2}); }), HasSubstr("no space left"));
  EXPECT_THAT(files_in(sink->folder / "checkpoints"), ElementsAre("checkpoint_2.safetensors"));
  sink->failures = 0;
}

}  // namespace
