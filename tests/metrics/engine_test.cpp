#include "firesteel/engine/engine.h"

#include <torch/torch.h>

#include <cmath>

#include "firesteel/core/supervised_output.h"
#include "firesteel/devices/device.h"
#include "firesteel/metrics/accuracy.h"
#include "firesteel/metrics/compose/lambda.h"
#include "firesteel/metrics/loss.h"
#include "firesteel/metrics/regression/errors.h"
#include "firesteel/metrics/running_average.h"
#include "tests/support/support.h"

namespace {

using fs::testing::device;
using fs::testing::error_of;
using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsNan;

using Passthrough = fs::Engine<fs::SupervisedOutput, fs::SupervisedOutput>;

Passthrough passthrough() {
  return Passthrough([](fs::SupervisedOutput& batch) { return batch; });
}

// Four samples that all predict class 0, of which the first `hits` are right.
fs::SupervisedOutput batch_with(int hits, float loss = 0) {
  return {at::scalar_tensor(loss).to(device()),
          torch::tensor({1.F, 0.F}).repeat({4, 1}).to(device()),
          (at::arange(4) >= hits).to(at::kLong).to(device())};
}

std::vector<fs::SupervisedOutput> three_batches() {
  return {batch_with(4, 1), batch_with(1, 2), batch_with(1, 4)};
}

std::vector<double> published(const fs::Metric& metric, const std::optional<fs::MetricUsage>& usage,
                              fs::Event event, const std::vector<fs::SupervisedOutput>& data,
                              int64_t epochs = 1) {
  auto engine = passthrough();
  metric.attach(engine, "m", usage);
  std::vector<double> seen;
  engine.on(event, [&] { seen.push_back(engine.state().metrics.get<double>("m")); });
  engine.run(data, {.max_epochs = epochs});
  return seen;
}

auto near(double value) { return DoubleNear(value, 1e-6); }

TEST(Attach, ASetOfTemporariesOutlivesItsScopeAndAMoveOfTheEngine) {
  auto first = passthrough();
  fs::MetricSet{{"accuracy", fs::Accuracy()}, {"loss", fs::Loss(torch::nn::CrossEntropyLoss())}}
      .attach(first);
  auto engine = std::move(first);
  const auto& metrics = engine.run(three_batches(), {.max_epochs = 2}).metrics;
  EXPECT_EQ(metrics.get<double>("accuracy"), 0.5);
  EXPECT_NEAR(metrics.get<double>("loss"), std::log(1 + std::exp(1.0)) - 0.5, 1e-6);
}

TEST(Attach, EachUsageCoversItsBatches) {
  using Usage = fs::MetricUsage;
  const auto data = three_batches();
  const auto each = fs::events::iteration_completed;
  const auto epoch = fs::events::epoch_completed;
  EXPECT_THAT(published(fs::Accuracy(), Usage::batch_wise(), each, data),
              ElementsAre(1, 0.25, 0.25));
  EXPECT_THAT(published(fs::Accuracy(), Usage::running_batch_wise(), each, data, 2),
              ElementsAre(1, 0.625, 0.5, 0.625, near(0.55), 0.5));
  EXPECT_THAT(published(fs::Accuracy(), Usage::single_epoch_running_batch_wise(), each, data, 2),
              ElementsAre(1, 0.625, 0.5, 1, 0.625, 0.5));
  EXPECT_THAT(published(fs::Accuracy(), Usage::batch_filtered(each.every(2)), epoch, data, 2),
              ElementsAre(0.25, 0.625));
}

TEST(Attach, ATransformReadsAnyOutput) {
  struct Named {
    at::Tensor scores, labels;
  };
  auto engine = fs::make_engine<fs::SupervisedOutput>(
      [](fs::SupervisedOutput& batch) { return Named{batch.y_pred, batch.y}; });
  fs::Accuracy()
      .with_transform([](const Named& out) { return std::tuple(out.scores, out.labels); })
      .attach(engine, "accuracy");
  EXPECT_EQ(engine.run(three_batches()).metrics.get<double>("accuracy"), 0.5);

  auto plain = fs::Accuracy().attach(engine, "plain");
  EXPECT_THAT(error_of([&] { engine.run(three_batches(), {.restart = true}); }),
              HasSubstr("Accuracy::update: expected an output with y_pred and y"));
  plain.remove();
  EXPECT_FALSE(plain.attached());
  fs::Accuracy().with_transform([](double x) { return x; }).attach(engine, "wrong");
  EXPECT_THAT(error_of([&] { engine.run(three_batches(), {.restart = true}); }),
              HasSubstr("Accuracy::update: expected an output of type double, got"));
}

TEST(Attach, MetricsResumeInMidEpoch) {
  const auto make = [] {
    auto engine = passthrough();
    fs::Accuracy().attach(engine, "accuracy");
    fs::RunningAverage({.alpha = 0.5}).attach(engine, "loss");
    fs::RunningAverage(fs::Accuracy())
        .attach(engine, "smooth", fs::MetricUsage::running_epoch_wise());
    return engine;
  };
  for (const int64_t stop : {1, 3}) {
    auto first = make();
    first.on(fs::events::iteration_completed.once(stop), [&] { first.terminate(); });
    first.run(three_batches());
    auto second = make();
    second.load_state_dict(first.state_dict());
    for (auto* engine : {&second, &first}) {
      const auto& metrics = engine->run(three_batches()).metrics;
      EXPECT_EQ(metrics.get<double>("accuracy"), 0.5);
      EXPECT_EQ(metrics.get<double>("loss"), 2.75);
      EXPECT_EQ(metrics.get<double>("smooth"), 0.5);
    }
  }
}

TEST(RunningAverage, ANonFiniteLossIsVisibleAndTheAverageRecovers) {
  const auto each = fs::events::iteration_completed;
  const fs::RunningAverage average;
  EXPECT_THAT(
      published(average, {}, each, {batch_with(0, 1), batch_with(0, NAN), batch_with(0, 1)}),
      ElementsAre(1, IsNan(), 1));
  EXPECT_EQ(average.non_finite_count(), 1);
  EXPECT_THAT(published(average, {}, each,
                        {batch_with(0, INFINITY), batch_with(0, 2), batch_with(0, -INFINITY),
                         batch_with(0, 1)}),
              ElementsAre(INFINITY, 2, -INFINITY, near(1.98)));
  EXPECT_EQ(average.non_finite_count(), 2);
}

TEST(RunningAverage, FollowsASourceByBatchOrByEpoch) {
  const fs::RunningAverage average(fs::Accuracy(), {.alpha = 0.5});
  EXPECT_THAT(published(average, {}, fs::events::iteration_completed, three_batches()),
              ElementsAre(1, 0.625, 0.4375));
  auto engine = passthrough();
  average.attach(engine, "m", fs::MetricUsage::running_epoch_wise());
  const std::vector data{batch_with(4), batch_with(2), batch_with(1), batch_with(1)};
  EXPECT_EQ(engine.run(data, {.max_epochs = 2, .epoch_length = 2}).metrics.get<double>("m"), 0.5);
}

TEST(Attach, ABatchThatIsIgnoredAsAWholeShowsAsNan) {
  const auto each = fs::events::iteration_completed;
  const fs::Accuracy accuracy({.ignore_index = 1});
  const std::vector data{batch_with(0), batch_with(2), batch_with(0), batch_with(4)};
  EXPECT_THAT(published(accuracy, fs::MetricUsage::batch_wise(), each, data),
              ElementsAre(IsNan(), 1, IsNan(), 1));
  EXPECT_THAT(published(fs::RunningAverage(accuracy), {}, each, data),
              ElementsAre(IsNan(), 1, IsNan(), 1));
}

TEST(Attach, AStepNeitherWaitsNorCompilesTwice) {
  if (!device().is_xla()) GTEST_SKIP() << "only the XLA device counts compiles and transfers";
  auto engine = passthrough();
  fs::MetricSet{{"accuracy", fs::Accuracy()},
                {"nll", fs::Loss(torch::nn::CrossEntropyLoss())},
                {"loss", fs::RunningAverage()},
                {"smooth", fs::RunningAverage(fs::Accuracy())}}
      .attach(engine);
  const auto data = three_batches();
  fs::sync(device());
  const fs::XlaReport before = fs::xla_report();
  engine.on(fs::events::iteration_completed.once(3),
            [&] { EXPECT_EQ(fs::xla_report().transfers_to_host, before.transfers_to_host); });
  engine.run(data, {.max_epochs = 2});
  EXPECT_EQ(fs::xla_report().compiles - before.compiles, 1);
  EXPECT_EQ(fs::xla_report().fallbacks, before.fallbacks);
}

std::vector<fs::SupervisedOutput> errors_of(const std::vector<float>& errors) {
  std::vector<fs::SupervisedOutput> batches;
  batches.reserve(errors.size());
  for (const float error : errors) {
    batches.push_back({{}, torch::full({1}, error, device()), torch::zeros({1}, device())});
  }
  return batches;
}

TEST(Attach, OneMetricGathersApartForEachEngine) {
  const fs::MeanAbsoluteError error;
  const fs::Metric twice = error * 2;
  const auto make = [&] {
    auto engine = passthrough();
    fs::MetricSet{{"error", error}, {"twice", twice}}.attach(engine);
    return engine;
  };
  auto trainer = make();
  auto evaluator = make();
  trainer.on(fs::events::iteration_completed.once(2), [&] { evaluator.run(errors_of({101})); });
  EXPECT_EQ(trainer.run(errors_of({1, 2, 3, 4})).metrics.get<double>("error"), 2.5);
  EXPECT_EQ(trainer.state().metrics.get<double>("twice"), 5);
  EXPECT_EQ(evaluator.state().metrics.get<double>("error"), 101);
}

TEST(Attach, OneMetricOnTwoEnginesResumesInMidEpoch) {
  const auto run = [](fs::Dict& state, int64_t iterations) {
    const fs::MeanAbsoluteError error;
    auto trainer = passthrough();
    auto evaluator = passthrough();
    error.attach(trainer, "error");
    error.attach(evaluator, "error");
    trainer.on(fs::events::iteration_completed, [&] { evaluator.run(errors_of({101})); });
    trainer.on(fs::events::iteration_completed.once(iterations), [&] { trainer.interrupt(); });
    if (!state.empty()) trainer.load_state_dict(state);
    fs::Dict metrics = trainer.run(errors_of({1, 2, 3, 4})).metrics;
    state = trainer.state_dict();
    return metrics;
  };
  fs::Dict state;
  run(state, 2);
  EXPECT_EQ(run(state, 5).get<double>("error"), 2.5);
}

TEST(Attach, RefusesTwoMetricsThatGiveOneKey) {
  const auto refusal = [](const fs::MetricSet& metrics) {
    return error_of([&] {
      auto engine = passthrough();
      metrics.attach(engine);
      engine.run(errors_of({1, 2}));
    });
  };
  const fs::MetricGroup absolute({{"error", fs::MeanAbsoluteError()}});
  const fs::MetricGroup squared({{"error", fs::MeanSquaredError()}});
  EXPECT_THAT(refusal({{"absolute", absolute}, {"squared", squared}}),
              HasSubstr("'absolute' and 'squared' both give 'error'"));
  EXPECT_THAT(refusal({{"absolute", absolute}, {"error", fs::MeanSquaredError()}}),
              HasSubstr("both give 'error'"));

  auto engine = passthrough();
  auto first = fs::MeanAbsoluteError().attach(engine, "error");
  EXPECT_THAT(error_of([&] { fs::MeanSquaredError().attach(engine, "error"); }),
              HasSubstr("both give 'error'"));
  first.remove();
  fs::MeanSquaredError().attach(engine, "error");
  EXPECT_EQ(engine.run(errors_of({3})).metrics.get<double>("error"), 9);
}

TEST(Attach, ReadsADictAsItReadsAMap) {
  const auto expect_read = [](const auto& step) {
    auto engine = fs::make_engine<fs::SupervisedOutput>(step);
    fs::MetricSet{{"accuracy", fs::Accuracy()}, {"loss", fs::RunningAverage({.alpha = 0.5})}}
        .attach(engine);
    const fs::Dict& metrics = engine.run(three_batches()).metrics;
    EXPECT_EQ(metrics.get<double>("accuracy"), 0.5);
    EXPECT_EQ(metrics.get<double>("loss"), 2.75);
  };
  expect_read([](const fs::SupervisedOutput& batch) {
    return fs::Dict{{"y_pred", batch.y_pred}, {"y", batch.y}, {"loss", batch.loss}};
  });
  expect_read([](const fs::SupervisedOutput& batch) {
    return std::map<std::string, at::Tensor>{
        {"y_pred", batch.y_pred}, {"y", batch.y}, {"loss", batch.loss}};
  });
}

}  // namespace
