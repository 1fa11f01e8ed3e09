#include "firesteel/logging/log_handlers.h"

#include "firesteel/train/trainer.h"
#include "tests/logging/recorder.h"

namespace {

using namespace fs::testing;
using ::testing::HasSubstr;

// With x = 3 and y = 1 at zero weights, the gradients are -6 for the weight and -2 for the bias.
class LogHandlers : public ::testing::Test {
 protected:
  static torch::nn::Linear zero_model() {
    torch::nn::Linear linear(1, 1);
    for (at::Tensor& parameter : linear->parameters()) torch::nn::init::zeros_(parameter);
    linear->to(device());
    return linear;
  }
  static std::vector<torch::data::Example<>> batches(float x, size_t count) {
    return {count, {torch::full({1, 1}, x), torch::ones({1, 1})}};
  }

  torch::nn::Linear model = zero_model();
  torch::optim::SGD optimizer{model->parameters(), torch::optim::SGDOptions(0.5).momentum(0.25)};
};

TEST_F(LogHandlers, LogRatesWeightsAndGradients) {
  auto trainer = fs::create_supervised_trainer(model, optimizer, torch::nn::MSELoss());
  fs::Logger logger(trainer);
  const auto log = Recorder::of(logger);
  logger.attach(trainer, {.also = {fs::OptimizerParamsHandler(optimizer),
                                   fs::OptimizerParamsHandler(optimizer, fs::Param::momentum, "g"),
                                   fs::WeightsScalarHandler(model), fs::WeightsHistHandler(model),
                                   fs::GradsScalarHandler(*model, {.whitelist = {"bias"}}),
                                   fs::GradsHistHandler(model, {.tag = "g"})}});
  logger.attach(trainer, fs::OutputHandler("again"), fs::events::iteration_completed);
  trainer.run(batches(3, 1));
  const std::map<std::string, double> expected{{"loss", 1},
                                               {"again/loss", 1},
                                               {"lr/group_0", 0.5},
                                               {"skipped_steps", 0},
                                               {"weights_norm/weight", 3},
                                               {"weights_norm/bias", 1},
                                               {"grads_norm/bias", 2},
                                               {"g/momentum/group_0", 0.25}};
  for (const auto& [name, value] : expected)
    EXPECT_EQ(log->points[name], (Points{{1, value}})) << name;
  EXPECT_FALSE(log->last.contains("grads_norm/weight"));
  EXPECT_EQ(log->value<fs::LogHistogram>("weights/weight").sum, 3);
  EXPECT_EQ(log->value<fs::LogHistogram>("g/grads/weight").sum, -6);
}

TEST_F(LogHandlers, SeeTheGradientNormBeforeAndAfterClipping) {
  auto trainer =
      fs::create_supervised_trainer(model, optimizer, torch::nn::MSELoss(),
                                    {.gradient_accumulation_steps = 2, .clip_grad_norm = 1.0});
  fs::Logger logger(trainer);
  const auto log = Recorder::of(logger);
  logger.attach(trainer, fs::GradNormHandler(model, {.tag = "raw"}), fs::events::gradients_ready);
  logger.attach(trainer, fs::GradNormHandler(model), fs::events::optimizer_stepped);
  trainer.run(batches(3, 2));
  EXPECT_NEAR(log->value("raw/grad_norm"), std::sqrt(40), 1e-5);
  EXPECT_NEAR(log->value("grad_norm"), 1, 1e-5);
  EXPECT_EQ(log->points["grad_norm"].at(0).first, 2);
}

TEST_F(LogHandlers, ShowSkippedStepsAndTheLossScale) {
  auto trainer = fs::create_supervised_trainer(model, optimizer, torch::nn::MSELoss(),
                                               {.amp_mode = fs::AmpMode::fp16, .scaler = true});
  fs::Logger logger(trainer);
  const auto log = Recorder::of(logger);
  logger.attach(trainer, {.every = 1});
  trainer.run(batches(1, 3));
  EXPECT_EQ(log->points["skipped_steps"], (Points{{1, 1}, {2, 2}, {3, 2}}));
  EXPECT_EQ(log->points["loss_scale"], (Points{{1, 32768}, {2, 16384}, {3, 16384}}));
}

TEST_F(LogHandlers, SeeMemoryBeingTaken) {
  constexpr int64_t kBytes = int64_t{64} << 20;
  std::vector<at::Tensor> kept;
  auto trainer =
      fs::make_engine([&] { kept.push_back(at::ones({kBytes / 4}).to(device()).cos()); });
  fs::Logger logger(trainer);
  const auto log = Recorder::of(logger);
  logger.attach(trainer, fs::DeviceMemoryHandler(device()), fs::events::iteration_completed);
  trainer.run({.epoch_length = 4});
  const Points& used = log->points["memory/" + device().str() + "/used"];
  EXPECT_GE(used.at(3).second - used.at(0).second, 2 * kBytes);
  EXPECT_GE(log->value("memory/" + device().str() + "/peak"), 4 * kBytes);
}

TEST_F(LogHandlers, RejectWhatTheyCannotLog) {
  EXPECT_THAT(error_of([&] { fs::GradsHistHandler(model, {.whitelist = {"weigh"}}); }),
              HasSubstr("such as 'weight', got 'weigh'"));
  EXPECT_THAT(error_of([] { fs::GradNormHandler{torch::nn::ReLU()}; }), HasSubstr("got none"));
  EXPECT_THAT(error_of([] { fs::LossScaleHandler{nullptr}; }), HasSubstr("a null pointer"));
}

}  // namespace
