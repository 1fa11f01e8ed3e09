#include "firesteel/backends/cpu/memory.h"
#include "firesteel/handlers/ema.h"
#include "firesteel/metrics/loss.h"
#include "firesteel/optim/fused.h"
#include "firesteel/train/evaluator.h"
#include "firesteel/train/trainer.h"
#include "tests/capture/dump.h"
#include "tests/capture/inference.h"

namespace firesteel::testing {
namespace {

using Examples = std::vector<torch::data::Example<>>;

Examples batches_of(const std::vector<int64_t>& sizes) {
  Examples data;
  for (const int64_t size : sizes)
    data.emplace_back(torch::randn({size, 6}), torch::randn({size, 3}));
  return data;
}

/// All of `y_pred` in a run.
at::Tensor predictions(SupervisedEngine& evaluator, const Examples& data) {
  std::vector<at::Tensor> all;
  auto keeps = evaluator.on(events::iteration_completed,
                            [&] { all.push_back(evaluator.state().output.y_pred.cpu()); });
  evaluator.run(data);
  keeps.remove();
  return torch::cat(all);
}

at::Tensor expected_of(const Policy& model, const Examples& data) {
  std::vector<at::Tensor> all;
  for (const auto& batch : data) all.push_back(model.expected(batch.data));
  return torch::cat(all);
}

TEST(CapturedEvaluator, ReplaysInEvaluationModeAndChecksEachShapeInEachRun) {
  const auto model = make_policy();
  model->train();
  const Examples data = batches_of({4, 4, 4, 4, 2});
  auto evaluator = create_supervised_evaluator(model, {}, {.capture = true});
  const at::Tensor first = predictions(evaluator, data);
  EXPECT_TRUE(close(first, expected_of(*model, data), 1e-4, 1e-5));
  EXPECT_EQ(model->calls, calls_to_record(2));
  EXPECT_TRUE(close(predictions(evaluator, data), first, 0, 0));
  EXPECT_EQ(model->calls, calls_to_record(2) + 2);
  EXPECT_TRUE(model->dropout->is_training());
}

TEST(CapturedEvaluator, FollowsATrainerItsAverageAndASwapOfTheTwo) {
  const auto model = make_policy();
  model->train();
  const EMAHandler average(model, make_policy(), {.momentum = 0.3});
  const Examples data = batches_of({4, 4});
  auto trainer = create_supervised_trainer(model, SGD(model->parameters(), 0.1),
                                           torch::nn::MSELoss(), {.capture = true});
  average.attach(trainer);
  std::shared_ptr<Policy> chosen;
  auto direct = create_supervised_evaluator(model, {}, {.capture = true});
  auto either =
      create_supervised_evaluator([&](const at::Tensor& x) { return chosen->forward(x); }, {},
                                  {.modules = {model, average.ema_model()}, .capture = true});
  trainer.on(events::epoch_completed, [&] {
    chosen = trainer.state().epoch < 5 ? model : average.ema_model();
    EXPECT_TRUE(close(predictions(direct, data), expected_of(*model, data), 1e-4, 1e-5));
    EXPECT_TRUE(close(predictions(either, data), expected_of(*chosen, data), 1e-4, 1e-5));
  });
  trainer.run(data, {.max_epochs = 6});
}

TEST(CapturedEvaluator, RefusesALambdaThatHidesTrainingModeInALaterRun) {
  const auto model = make_policy();
  const Examples data = batches_of({4, 4});
  auto evaluator =
      create_supervised_evaluator([&](const at::Tensor& x) { return model->forward(x); }, {},
                                  {.device = device(), .capture = true});
  evaluator.run(data);
  model->train();
  EXPECT_THAT(error_of([&] { evaluator.run(data); }), ::testing::HasSubstr("{.modules = {model}}"));
}

TEST(CapturedEvaluator, DrawsAndCastsAsWithoutCapture) {
  const auto evaluate = [](bool capture) {
    const auto model = make_policy();
    const auto noisy = [&](const at::Tensor& x) {
      return model->forward(torch::dropout(x, 0.5, true));
    };
    auto evaluator = create_supervised_evaluator(
        noisy, {},
        {.amp_mode = AmpMode::bf16, .modules = {model}, .check_mode = false, .capture = capture});
    const at::Tensor result = predictions(evaluator, batches_of({4, 4, 4}));
    EXPECT_EQ(model->calls, capture ? calls_to_record(1) : 3);
    EXPECT_EQ(result.scalar_type(), at::kBFloat16);
    return result;
  };
  EXPECT_TRUE(close(evaluate(true), evaluate(false), 0.03, 0.03));
}

TEST(CapturedEvaluator, IsOnByDefaultForAnExportedModel) {
  const auto twin = make_policy();
  const ExportedModule model = exported_twin(twin);
  const Examples data = batches_of({4, 4, 2});
  const at::Tensor targets = torch::cat({data[0].target, data[1].target, data[2].target});
  const GraphDump dump;
  for (const EvaluatorOptions<>& options : {EvaluatorOptions<>{}, {.capture = false}}) {
    auto evaluator =
        create_supervised_evaluator(model, {{"loss", Loss(torch::nn::MSELoss())}}, options);
    for (int run = 0; run < 2; ++run) {
      EXPECT_TRUE(close(predictions(evaluator, data), expected_of(*twin, data), 1e-4, 1e-5));
      EXPECT_NEAR(evaluator.state().metrics.get<double>("loss"),
                  torch::mse_loss(expected_of(*twin, data), targets).item<double>(), 1e-4);
    }
    EXPECT_EQ(dump.after().size(), 2);
  }
}

// Among so many shapes, the later ones run uncaptured.
TEST(CapturedEvaluator, DoesNotDependOnEarlierRunsOrOnAnInterruption) {
  const auto model = make_policy();
  const Examples data = batches_of({1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 10, 3, 3});
  const auto make = [&] { return create_supervised_evaluator(model, {}, {.capture = true}); };
  auto whole = make();
  const at::Tensor expected = predictions(whole, data);
  for (int run = 0; run < 4; ++run) EXPECT_TRUE(close(predictions(whole, data), expected, 0, 0));

  auto stopped = make();
  stopped.on(events::iteration_completed.once(9), [&] { stopped.interrupt(); });
  stopped.run(data);
  auto resumed = make();
  resumed.load_state_dict(stopped.state_dict());
  model->calls = 0;
  EXPECT_TRUE(close(predictions(resumed, data), expected.slice(0, 45), 0, 0));
  EXPECT_EQ(model->calls, device().is_xla() ? 2 : 4);
}

TEST(CapturedEvaluator, WarnsOnceIfItCannotCapture) {
  auto evaluator = create_supervised_evaluator(
      [](const at::Tensor& x) { return x * x.max().item<float>(); }, {}, {.capture = true});
  const Examples data = batches_of({2, 2, 2});
  const std::string warnings = warnings_of([&] {
    EXPECT_TRUE(close(predictions(evaluator, data).slice(0, 4), data[2].data * data[2].data.max()));
    evaluator.run(data);
  });
  EXPECT_THAT(warnings,
              ::testing::HasSubstr("the evaluator's step runs uncaptured, because it reads"));
  EXPECT_EQ(warnings.find("capture:"), warnings.rfind("capture:"));
}

TEST(TunedEvaluator, KeepsMemoryOnlyDuringARun) {
  const auto allocate = [](const at::Tensor& x) {
    torch::empty({1 << 20}, torch::kByte);
    return x;
  };
  for (const bool is_tuned : {true, false}) {
    auto evaluator = create_supervised_evaluator(allocate, {}, {.tune_cpu = is_tuned});
    evaluator.on(events::iteration_completed,
                 [&] { EXPECT_EQ(kept_cpu_memory() >= 1 << 20, is_tuned); });
    evaluator.run(batches_of({1, 1}));
    EXPECT_EQ(kept_cpu_memory(), 0);
  }
}

TEST(TunedEvaluator, PutsTheChannelsOfWeightsAndInputsLast) {
  torch::nn::Conv2d model(3, 4, 3);
  const Examples data{{torch::randn({2, 3, 5, 5}), torch::randn({2, 4, 3, 3})}};
  const at::Tensor expected = model(data[0].data).detach();
  const auto convolve = [&](const at::Tensor& x) {
    EXPECT_TRUE(x.is_contiguous(at::MemoryFormat::ChannelsLast));
    return model(x);
  };
  auto evaluator =
      create_supervised_evaluator(convolve, {}, {.modules = {model}, .channels_last = true});
  EXPECT_TRUE(close(predictions(evaluator, data), expected, 1e-4, 1e-5));
  EXPECT_TRUE(model->weight.is_contiguous(at::MemoryFormat::ChannelsLast));
}

}  // namespace
}  // namespace firesteel::testing
