// A model behind a lambda is as safe as the module itself.

#include "firesteel/handlers/checkpoint/checkpoint.h"
#include "firesteel/handlers/checkpoint/resume.h"
#include "firesteel/handlers/lr_finder.h"
#include "firesteel/metrics/loss.h"
#include "tests/checkpoint/helpers.h"
#include "tests/train/problems.h"

namespace {

using fs::testing::Batches;
using fs::testing::close;
using fs::testing::device;
using fs::testing::error_of;
using fs::testing::numbers_of;
using fs::testing::TemporaryFolder;
using testing::AllOf;
using testing::HasSubstr;
using torch::Tensor;
namespace nn = torch::nn;

std::function<Tensor(const Tensor&)> hidden(nn::Sequential model) {
  model->to(device());
  return [model](const Tensor& x) mutable { return model->forward(x); };
}

/// Each has the mean 10.
Batches batches(size_t count) {
  return {count, {torch::tensor({{9.0F}, {11.0F}}), torch::zeros({2, 1})}};
}

fs::SupervisedEngine evaluator_of(const nn::Sequential& model,
                                  const fs::EvaluatorOptions<>& options) {
  return fs::create_supervised_evaluator(hidden(model), {{"loss", fs::Loss(nn::L1Loss())}},
                                         options);
}

TEST(EvaluatedLambda, IsRefusedInTrainingModeAndLeavesTheBuffers) {
  const nn::Sequential norm(nn::BatchNorm1d(1));
  const Tensor before = numbers_of(norm);
  for (const auto& [model, sign] : {std::pair(norm, "running statistics"),
                                    {nn::Sequential(nn::Dropout(0.5)), "random masks"}}) {
    auto evaluator = evaluator_of(model, {.device = device()});
    for (int run = 0; run < 2; ++run) {
      EXPECT_THAT(error_of([&] { evaluator.run(batches(2)); }),
                  AllOf(HasSubstr(sign), HasSubstr(".modules = {model}")));
    }
  }
  EXPECT_TRUE(close(numbers_of(norm), before, 0, 0));
}

TEST(EvaluatedLambda, GivesEvaluationsValuesOnceItsModulesAreNamed) {
  const nn::Sequential model(nn::BatchNorm1d(1), nn::Dropout(0.5));
  model.ptr()->to(device());
  const Tensor before = numbers_of(model);
  auto evaluator = evaluator_of(model, {.modules = {model}});
  for (int run = 0; run < 2; ++run) {
    EXPECT_NEAR(evaluator.run(batches(2)).metrics.get<double>("loss"), 10, 1e-3);
  }
  EXPECT_TRUE(close(numbers_of(model), before, 0, 0));
  EXPECT_TRUE(model->is_training());
}

TEST(EvaluatedLambda, IsRefusedForEachKindOfLayerInTrainingModeOnly) {
  const Tensor x = torch::randn({4, 2, 3, 3}).to(device());
  const auto check = [&](auto layer, const std::function<Tensor(const Tensor&)>& call) {
    SCOPED_TRACE(layer->name());
    layer->to(device());
    auto evaluator = fs::create_supervised_evaluator(call);
    const auto outcome = [&] { return error_of([&] { evaluator.run(Batches{{x, x}}); }); };
    EXPECT_THAT(outcome(), HasSubstr("training mode"));
    layer->eval();
    EXPECT_EQ(outcome(), "(nothing was thrown)");
  };
  const auto check_plain = [&](auto layer) {
    check(layer, [&](const Tensor& input) { return layer(input.clone()); });
  };
  check_plain(nn::Dropout(nn::DropoutOptions(0.5).inplace(true)));
  check_plain(nn::Dropout2d(0.5));
  check_plain(nn::AlphaDropout(0.5));
  check_plain(nn::FeatureAlphaDropout(0.5));
  check_plain(nn::RReLU());
  check_plain(nn::InstanceNorm2d(nn::InstanceNorm2dOptions(2).track_running_stats(true)));
  nn::LSTM lstm(nn::LSTMOptions(3, 3).num_layers(2).dropout(0.5));
  check(lstm, [&](const Tensor& input) { return std::get<0>(lstm(input[0])); });
  nn::TransformerEncoderLayer encoder(nn::TransformerEncoderLayerOptions(3, 1).dim_feedforward(4));
  check(encoder, [&](const Tensor& input) { return encoder(input[0]); });
}

TEST(EvaluatedLambda, IsCheckedAgainInEachRun) {
  nn::Sequential model(nn::BatchNorm1d(1), nn::Dropout(0.5));
  model->eval();
  auto evaluator = evaluator_of(model, {.device = device()});
  EXPECT_NEAR(evaluator.run(batches(2)).metrics.get<double>("loss"), 10, 1e-3);
  model->train();
  EXPECT_THAT(error_of([&] { evaluator.run(batches(2)); }), HasSubstr("training mode"));
}

TEST(EvaluatedLambda, MayDropOutOnPurpose) {
  auto evaluator =
      evaluator_of(nn::Sequential(nn::Dropout(1.0)), {.device = device(), .check_mode = false});
  EXPECT_EQ(evaluator.run(batches(1)).metrics.get<double>("loss"), 0);
}

/// A trainer that sees the parameters through its optimizer, and no module.
struct Hidden {
  explicit Hidden(const fs::TrainerOptions<>& options = {})
      : trainer(fs::create_supervised_trainer(hidden(model), optimizer, nn::MSELoss(), options)) {}

  double running_mean() const { return norm->running_mean.item<double>(); }

  nn::BatchNorm1d norm{1};
  nn::Sequential model{norm, nn::Linear(1, 1)};
  torch::optim::SGD optimizer{model->parameters(), 0.01};
  fs::SupervisedEngine trainer;
};

double mean_after(int updates) { return 10 * (1 - std::pow(0.9, updates)); }

TEST(TrainedLambda, ResumesWithItsRunningStatistics) {
  for (const bool capture : {false, true}) {
    SCOPED_TRACE(capture);
    const TemporaryFolder folder;
    const auto run = [&](int64_t epochs, const char* name) {
      torch::manual_seed(1);
      Hidden program({.capture = capture});
      fs::save_and_resume(program.trainer, folder / name);
      program.trainer.run(batches(10), {.max_epochs = epochs});
      EXPECT_NEAR(program.running_mean(), mean_after(10 * epochs), 1e-4);
      return numbers_of(program.model);
    };
    run(3, "broken");
    run(3, "broken");  // It takes no step, and has the mean 9.58.
    EXPECT_TRUE(close(run(4, "broken"), run(4, "unbroken")));
  }
}

TEST(TrainedLambda, ResumesWithANormThatWasThawedInMidEpoch) {
  const TemporaryFolder folder;
  for (const int iterations : {20, 25}) {
    Hidden program;
    program.trainer.on(fs::events::iteration_started, [&](const fs::EngineBase& engine) {
      program.model->train(engine.state().iteration > 17);
    });
    fs::save_and_resume(program.trainer, folder.path());
    program.trainer.run(batches(30), {.max_iters = iterations});
    EXPECT_NEAR(program.running_mean(), mean_after(iterations - 17), 1e-4);
  }
}

TEST(TrainedLambda, IsWholeInACheckpointOfItsTrainer) {
  const TemporaryFolder folder;
  Hidden saved;
  const fs::ModelCheckpoint checkpoint({{"trainer", saved.trainer}}, folder.path());
  saved.trainer.on(fs::events::epoch_completed, checkpoint);
  saved.trainer.run(batches(30));
  Hidden loaded;
  fs::Checkpoint::load_objects({{"trainer", loaded.trainer}}, checkpoint.last_checkpoint().value());
  EXPECT_NEAR(loaded.running_mean(), 9.58, 0.005);
  EXPECT_TRUE(close(numbers_of(loaded.model), numbers_of(saved.model), 0, 0));
}

TEST(TrainedLambda, IsRestoredAfterASweepOfLearningRates) {
  for (const bool capture : {false, true}) {
    for (const size_t trained : {0, 3}) {
      SCOPED_TRACE(c10::str("capture ", capture, ", after ", trained));
      Hidden program({.capture = capture});
      if (trained > 0) program.trainer.run(batches(trained));
      const Tensor before = numbers_of(program.model);
      fs::FastaiLRFinder finder({.num_iter = 5, .end_lr = 0.1});
      finder.run(program.trainer, program.optimizer, batches(5));
      EXPECT_EQ(finder.get_results().size(), 5);
      EXPECT_TRUE(close(numbers_of(program.model), before, 0, 0));
    }
  }
}

}  // namespace
