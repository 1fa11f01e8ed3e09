#include "firesteel/handlers/schedulers/scheduler.h"
#include "firesteel/optim/clip.h"
#include "firesteel/optim/fused.h"
#include "tests/train/problems.h"

namespace {

using fs::testing::Slope;

constexpr float kOverflow = std::numeric_limits<float>::infinity();

TEST(Precision, ASkippedStepDoesNotUseUpTheSchedule) {
  Slope slope;
  auto trainer = slope.trainer({.amp_mode = fs::AmpMode::fp16, .scaler = true});
  fs::ParamScheduler(slope.optimizer, [](int64_t step) {
    return std::pow(0.1, step);
  }).attach(trainer);
  trainer.run(Slope::batches({{kOverflow}, {1}, {1}}));
  EXPECT_NEAR(slope.w.item<double>(), -1.1, 1e-6);
}

TEST(Precision, ClipsTheUnscaledGradient) {
  for (const bool by_norm : {true, false}) {
    const torch::Tensor w =
        torch::zeros({2}, torch::device(fs::testing::device()).requires_grad(true));
    auto trainer = fs::create_supervised_trainer(
        [&](const torch::Tensor& g) { return g * w; }, torch::optim::SGD({w}, 1),
        [](const torch::Tensor& terms, const torch::Tensor& /*y*/) { return terms.sum(); },
        {.amp_mode = fs::AmpMode::fp16,
         .scaler = std::make_shared<fs::GradScaler>(fs::GradScalerOptions{.init_scale = 1024}),
         .clip_grad_norm = by_norm ? std::optional(1.0) : std::nullopt,
         .clip_grad_value = by_norm ? std::nullopt : std::optional(3.5)});
    torch::Tensor ready;
    trainer.on(fs::events::gradients_ready, [&] { ready = w.grad().clone(); });
    trainer.run(Slope::batches({{3, 4}}));
    EXPECT_TRUE(fs::testing::close(ready, torch::tensor({3.0F, 4.0F})));
    EXPECT_TRUE(fs::testing::close(
        -w, by_norm ? torch::tensor({0.6F, 0.8F}) : torch::tensor({3.0F, 3.5F})));
  }
}

TEST(Precision, EndlessOverflowIsAnErrorThatNamesTheCause) {
  Slope slope;
  auto trainer = slope.trainer({.amp_mode = fs::AmpMode::fp16, .scaler = true});
  EXPECT_THAT(fs::testing::error_of(
                  [&] { trainer.run(Slope::batches({{kOverflow}}), {.max_epochs = 100}); }),
              testing::HasSubstr("overflow even at a loss scale of 1"));
  EXPECT_EQ(trainer.state().iteration, 17);  // From 2^16 down to 2^0.
  EXPECT_EQ(slope.w.item<double>(), 0);
}

TEST(Precision, ANewScopeSeesAChangedWeight) {
  const torch::Device device = fs::testing::device();
  const torch::Tensor w = torch::ones({1, 1}, torch::device(device).requires_grad(true));
  const auto output = [&] {
    const fs::Autocast autocast(device, fs::AmpMode::bf16);
    return torch::linear(torch::ones({1, 1}, device), w);
  };
  const fs::Autocast outer(device, fs::AmpMode::bf16);
  EXPECT_EQ(output().item<double>(), 1);
  w.detach().fill_(2);
  EXPECT_EQ(output().item<double>(), 2);
  EXPECT_EQ(output().scalar_type(), torch::kBFloat16);
  const fs::Autocast suspended(device, fs::AmpMode::off);
  EXPECT_EQ(torch::linear(w, w).scalar_type(), torch::kFloat);
}

TEST(Precision, TheRunningAverageShowsOneNanAndRecovers) {
  auto engine = fs::make_engine<float>(
      [](float loss) { return torch::tensor(loss).to(fs::testing::device()); });
  const fs::RunningAverage average;
  average.attach(engine, "loss");
  std::vector<double> shown;
  engine.on(fs::events::iteration_completed,
            [&] { shown.push_back(engine.state().metrics.get<double>("loss")); });
  engine.run(std::vector<float>{1, NAN, 1});
  EXPECT_THAT(shown, testing::ElementsAre(1, testing::IsNan(), testing::DoubleEq(1)));
  EXPECT_EQ(average.non_finite_count(), 1);
}

TEST(Precision, AFrozenBatchNormStaysFrozen) {
  const torch::nn::BatchNorm1d frozen(1);
  torch::nn::Sequential model(frozen, torch::nn::Dropout(0.5), torch::nn::Linear(1, 1));
  model->to(fs::testing::device());
  frozen.ptr()->eval();
  const fs::testing::Batches data{{torch::tensor({{9.0F}, {11.0F}}), torch::zeros({2, 1})}};
  auto trainer = fs::create_supervised_trainer(model, torch::optim::SGD(model->parameters(), 1e-3),
                                               torch::nn::MSELoss());
  auto evaluator = fs::create_supervised_evaluator(model);
  trainer.on(fs::events::epoch_completed, [&] { evaluator.run(data); });
  trainer.run(data, {.max_epochs = 2});
  EXPECT_EQ(frozen->running_mean.item<double>(), 0);
  EXPECT_FALSE(frozen->is_training());
  EXPECT_TRUE(model[1]->is_training());
}

TEST(Precision, AHandWrittenStepDrivesTwoOptimizers) {
  Slope first;
  Slope second;
  fs::GradScaler scaler({.init_scale = 1024});
  fs::GradientAccumulator first_window(first.optimizer, {.steps = 2, .own_parameters_only = true});
  fs::GradientAccumulator second_window(second.optimizer,
                                        {.steps = 2, .own_parameters_only = true});
  const auto take_window = [&](const std::vector<std::pair<float, float>>& gradients) {
    for (const auto& [a, b] : gradients) {
      const fs::Autocast autocast(fs::testing::device(), fs::AmpMode::fp16);
      first_window.backward(scaler.scale(a * first.w + 100 * second.w));
      second_window.backward(scaler.scale(b * second.w));
    }
    first_window.close();
    second_window.close();
    scaler.unscale(first.optimizer);
    fs::clip_grad_norm({first.w}, 3);
    const std::pair stepped{scaler.step(first.optimizer), scaler.step(second.optimizer)};
    scaler.update();
    return stepped;
  };
  EXPECT_EQ(take_window({{1, 2}, {3, 6}}), std::pair(true, true));
  EXPECT_EQ(take_window({{8, kOverflow}, {8, 1}}), std::pair(true, false));
  EXPECT_NEAR(first.w.item<double>(), -2 - 3, 1e-5);
  EXPECT_NEAR(second.w.item<double>(), -4, 1e-5);
  EXPECT_EQ(scaler.get_scale(), 512);
}

TEST(Precision, TheScaleGrowsAfterCleanStepsAndMisuseIsRefused) {
  Slope slope;
  const auto scaler = std::make_shared<fs::GradScaler>(
      fs::GradScalerOptions{.init_scale = 8, .growth_interval = 2});
  slope.after({{1}, {1}, {1}, {kOverflow}, {1}, {1}, {1}, {1}},
              {.amp_mode = fs::AmpMode::fp16, .scaler = scaler});
  EXPECT_EQ(scaler->get_scale(), 8 * 2 / 2 * 2 * 2);
  EXPECT_THAT(fs::testing::error_of([&] { scaler->update(); }),
              testing::HasSubstr("call step first"));
  scaler->unscale(slope.optimizer);
  EXPECT_THAT(fs::testing::error_of([&] { scaler->unscale(slope.optimizer); }),
              testing::HasSubstr("unscaled already"));
  EXPECT_THROW(fs::GradScaler({.init_scale = 0}), fs::Error);
}

TEST(Precision, Fp16KeepsASmallGradientUnlessItsScalerIsTurnedOff) {
  const auto weight_after = [](const fs::ScalerOption& scaler) {
    fs::testing::Line line;
    fs::create_supervised_trainer(line.model, torch::optim::SGD(line.model->parameters(), 1),
                                  [](const torch::Tensor& y_pred, const torch::Tensor& /*y*/) {
                                    return y_pred.to(torch::kFloat).sum() * 1e-8;
                                  },
                                  {.amp_mode = fs::AmpMode::fp16, .scaler = scaler})
        .run(fs::testing::Batches{{torch::ones({1, 1}), torch::ones({1, 1})}});
    return line.weight();
  };
  EXPECT_NEAR(weight_after({}), -1e-8, 1e-11);
  // XLA may keep more precision between operators than their types have.
  if (!fs::testing::device().is_xla()) {
    EXPECT_EQ(weight_after(false), 0);
  }
}

template <class Optimizer>
void expect_small_steps_to_add_up() {
  const auto train = [](int64_t iterations, fs::Dict& state) {
    const torch::Tensor w = torch::full(
        {1}, 0.05,
        torch::dtype(torch::kBFloat16).device(fs::testing::device()).requires_grad(true));
    auto trainer = fs::create_supervised_trainer(
        [&](const torch::Tensor& x) { return x * w; }, Optimizer({w}, 2e-5),
        [](const torch::Tensor& terms, const torch::Tensor& /*y*/) { return terms.sum(); });
    if (!state.empty()) trainer.load_state_dict(state);
    trainer.run(Slope::batches({{1}}), {.max_epochs = iterations});
    state = trainer.state_dict();
    return w.item<double>();
  };
  fs::Dict unbroken;
  const double moved = train(100, unbroken);
  EXPECT_NEAR(moved, 0.05 - 0.002, 1.0 / 4096);  // The distance between two bf16 numbers there.
  // Five steps are less than half of that, so each run needs the float32 copy of the one before.
  fs::Dict broken;
  for (int64_t iterations = 5; iterations < 100; iterations += 5) train(iterations, broken);
  EXPECT_EQ(train(100, broken), moved);
}

TEST(Precision, SmallStepsAddUpInABf16WeightAlsoAcrossResumes) {
  expect_small_steps_to_add_up<fs::AdamW>();
  expect_small_steps_to_add_up<torch::optim::AdamW>();
}

TEST(Precision, ABf16WeightThatIsSetBetweenStepsHolds) {
  const torch::Tensor w = torch::zeros(
      {1}, torch::dtype(torch::kBFloat16).device(fs::testing::device()).requires_grad(true));
  fs::SGD optimizer({w}, 1);
  w.sum().backward();
  optimizer.step();
  w.detach().fill_(8);
  optimizer.step();
  EXPECT_EQ(w.item<double>(), 7);
}

}  // namespace
