#include <csignal>
#include <cstdlib>
#include <thread>

#include "firesteel/core/supervised_output.h"
#include "firesteel/devices/activity.h"
#include "firesteel/devices/device.h"
#include "firesteel/handlers/checkpoint/stop_on_signal.h"
#include "tests/logging/recorder.h"

namespace {

using namespace fs::testing;
using namespace std::chrono_literals;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::SizeIs;

at::Tensor on_device(const std::vector<float>& values) { return at::tensor(values).to(device()); }

TEST(Logger, LogsAtItsIntervalAndAtTheEndOfEachEpoch) {
  auto trainer = counting_engine();
  fs::Logger logger(trainer);
  const auto log = Recorder::of(logger);
  logger.attach(trainer, {.tag = "train", .every = 3});
  trainer.on(fs::events::iteration_completed, [](auto& e) { e.state().metrics["m"] = 0; });
  trainer.on(fs::events::epoch_completed,
             [](auto& e) { e.state().metrics["m"] = e.state().epoch; });
  trainer.run({.max_epochs = 3, .epoch_length = 4});
  EXPECT_EQ(log->points["train/output"],
            (Points{{3, 3}, {4, 4}, {6, 6}, {8, 8}, {9, 9}, {12, 12}}));
  EXPECT_EQ(log->points["train/m"], (Points{{3, 0}, {4, 1}, {6, 0}, {8, 2}, {9, 0}, {12, 3}}));
  EXPECT_THAT(log->points["throughput/iterations_per_second"], SizeIs(6));
  EXPECT_EQ(log->records.back().epoch, 3);
  EXPECT_THAT(log->ends, ElementsAre(fs::RunStatus::finished));
}

TEST(Logger, GivesANestedEvaluatorTheTrainersStep) {
  auto trainer = counting_engine();
  auto evaluator = counting_engine();
  evaluator.on(fs::events::epoch_completed, [](auto& e) {
    e.state().metrics = {{"recall", on_device({0.5, 0.25})}, {"matrix", at::eye(2).to(device())}};
  });
  fs::Logger logger(trainer, {.class_names = {"cat", "dog"}});
  const auto log = Recorder::of(logger);
  logger.attach(evaluator, {.tag = "test"});
  trainer.on(fs::events::epoch_completed, [&] { evaluator.run({.epoch_length = 7}); });
  evaluator.run({.epoch_length = 7});
  trainer.run({.max_epochs = 2, .epoch_length = 5});
  EXPECT_EQ(log->points["test/recall/1"], (Points{{0, 0.25}, {5, 0.25}, {10, 0.25}}));
  EXPECT_THAT(log->value<fs::LogMatrix>("test/matrix").values, ElementsAre(1, 0, 0, 1));
  EXPECT_THAT(log->value<fs::LogMatrix>("test/matrix").labels, ElementsAre("cat", "dog"));
}

TEST(Logger, KeepsTheValueThatATensorHadWhenItWasLogged) {
  auto trainer = counting_engine();
  fs::Logger logger(trainer);
  const auto log = Recorder::of(logger);
  const auto log_twice = [](const std::string& name, fs::Logger& to) {
    const at::Tensor value = on_device({1});
    to.log(name + "/before", value);
    to.log(name + "/after", value.add_(1));
  };
  trainer.on(fs::events::iteration_started, [&] { log_twice("early", logger); });
  logger.attach(
      trainer, [&](const auto&, fs::Logger& to) { log_twice("late", to); },
      fs::events::iteration_completed);
  trainer.run({.epoch_length = 1});
  for (const std::string name : {"early", "late"}) {
    EXPECT_EQ(log->points[name + "/before"], (Points{{1, 1}}));
    EXPECT_EQ(log->points[name + "/after"], (Points{{1, 2}}));
  }
}

TEST(Logger, AddsNoProgramToAnXlaStepAndReadsOnlyAtItsInterval) {
  if (!device().is_xla()) GTEST_SKIP() << "counts XLA's programs";
  const auto run = [](bool logged) {
    at::Tensor weight = on_device({3, 5, 7});
    auto trainer = fs::make_engine([&] {
      weight = weight * weight.sum().reciprocal();
      return fs::SupervisedOutput{.loss = weight.max()};
    });
    fs::Logger logger(trainer);
    if (logged) logger.attach(trainer, {.every = 5});
    const fs::XlaReport before = fs::xla_report();
    trainer.run({.epoch_length = 20});
    const fs::XlaReport after = fs::xla_report();
    return std::array{after.compiles - before.compiles, after.executions - before.executions,
                      after.transfers_to_host - before.transfers_to_host};
  };
  const auto plain = run(false);
  EXPECT_THAT(run(true),
              ElementsAre(0, plain[1], ::testing::AllOf(::testing::Ge(4), ::testing::Le(5))));
}

TEST(Logger, SplitsTheTimeAndCountsSamples) {
  const auto pause = [] { std::this_thread::sleep_for(4ms); };
  auto trainer = fs::make_engine<int>([&](int&) {
    pause();
    const fs::detail::DeviceActivityScope compiling(fs::detail::DeviceActivity::compile);
    pause();
    return fs::SupervisedOutput{.y = at::zeros({8})};
  });
  trainer.on(fs::events::iteration_completed, pause);
  fs::Logger logger(trainer);
  const auto log = Recorder::of(logger);
  logger.attach(trainer);
  const auto& state = trainer.run([&] { return pause(), 0; }, {.epoch_length = 2});
  double total = 0;
  for (const std::string part : {"data", "step", "handlers", "compile"}) {
    EXPECT_GE(log->value("time/" + part), 0.008) << part;
    total += log->value("time/" + part);
  }
  EXPECT_LE(total, state.times.run);
  const double rate = log->value("throughput/iterations_per_second");
  EXPECT_LE(rate, 1 / 0.016);
  EXPECT_GE(rate, 2 / state.times.run);
  EXPECT_DOUBLE_EQ(log->value("throughput/samples_per_second"), 8 * rate);
}

TEST(Logger, MakesHistogramsAndImageGrids) {
  auto trainer = counting_engine();
  fs::Logger logger(trainer);
  const auto log = Recorder::of(logger);
  logger.log_histogram("h", on_device({0, 1, 1, 64, NAN, INFINITY}));
  logger.log_image("i", on_device({0, 0.2, 2}).reshape({3, 1, 1, 1}));
  trainer.run({.epoch_length = 1});
  const auto& histogram = log->value<fs::LogHistogram>("h");
  std::vector<int64_t> counts(64);
  counts[0] = counts[63] = 1;
  counts[1] = 2;
  EXPECT_EQ(histogram.counts, counts);
  EXPECT_EQ(histogram.not_finite, 2);
  EXPECT_EQ(histogram.sum_of_squares, 4098);
  EXPECT_THAT(log->value<fs::LogImage>("i").pixels, ElementsAre(0, 51, 255, 0));
}

TEST(Logger, TellsHowTheRunEnded) {
  std::shared_ptr<Recorder> log;
  {
    auto trainer = counting_engine();
    fs::Logger logger(trainer);
    log = Recorder::of(logger);
    auto handle = trainer.on(fs::events::iteration_completed, [&] {
      logger.log("last words", 1);
      throw std::runtime_error("broken");
    });
    EXPECT_THROW(trainer.run({.epoch_length = 2}), fs::EngineError);
    EXPECT_EQ(log->points["last words"], (Points{{1, 1}}));
    handle.remove();
    trainer.run();
    trainer.start();
  }
  using enum fs::RunStatus;
  EXPECT_THAT(log->ends, ElementsAre(failed, finished, stopped));
  ASSERT_THAT(log->starts, SizeIs(3));
  EXPECT_EQ(log->starts[1].id, log->starts[0].id);
  EXPECT_EQ(log->starts[1].step, 1);
  EXPECT_EQ(log->starts[2].id, log->starts[0].id);
  EXPECT_EQ(log->starts[2].step, 2);
}

TEST(Logger, DoesNotCallARunFinishedThatASignalStopped) {
  auto trainer = counting_engine();
  fs::stop_on_signal(trainer);
  fs::Logger logger(trainer);
  const auto log = Recorder::of(logger);
  trainer.on(fs::events::iteration_started.once(1), [] { std::raise(SIGTERM); });
  trainer.run({.epoch_length = 3});
  trainer.run();
  EXPECT_THAT(log->ends, ElementsAre(fs::RunStatus::stopped, fs::RunStatus::finished));
}

TEST(Logger, NamesWhatIsWrongWithItsArguments) {
  auto trainer = counting_engine();
  fs::Logger logger(trainer);
  const std::pair<std::function<void()>, std::string> cases[] = {
      {[&] { logger.attach(trainer, {.every = 0}); }, "every to be at least 1, got 0"},
      {[&] { logger.attach(trainer, {.also = {nullptr}}); }, "got an empty function"},
      {[&] { logger.add(nullptr); }, "got a null pointer"},
      {[&] { logger.log("", 1); }, "expected a name"},
      {[&] { logger.log_histogram("h", {}); }, "an undefined tensor"},
      {[&] { logger.log_image("i", at::zeros({8, 8, 3})); }, "got [8, 8, 3]; permute"},
      {[&] { logger.log_image("i", at::zeros({2, 2}, at::kLong)); }, "got Long"},
      {[&] { logger.log_params({{"p", at::zeros({2})}}); }, "got 'p'"},
      {[&] { logger.log_artifact("missing"); }, "there is no \"missing\""},
      {[&] { fs::Logger(trainer, {.flush_timeout = -1s}); }, "got -1"}};
  for (const auto& [call, message] : cases) EXPECT_THAT(error_of(call), HasSubstr(message));
  EXPECT_THAT(warnings_of([&] { logger.log("cube", at::zeros({2, 2, 2})); }),
              HasSubstr("'cube' is left out"));
}

}  // namespace
