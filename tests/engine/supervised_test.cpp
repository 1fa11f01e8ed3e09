// The supervised factories, and where they differ from Ignite's on purpose.

#include "firesteel/train/evaluator.h"
#include "firesteel/train/trainer.h"
#include "tests/support/support.h"

namespace {

using fs::testing::device;
using ::testing::ElementsAre;
using Batches = std::vector<torch::data::Example<>>;

// One weight w = 0 and SGD at rate 1. A sample g has the loss g * w, and so the gradient g.
class Supervised : public ::testing::Test {
 protected:
  static torch::nn::Linear one_weight() {
    torch::nn::Linear linear(torch::nn::LinearOptions(1, 1).bias(false));
    torch::nn::init::zeros_(linear->weight);
    linear->to(device());
    return linear;
  }
  static Batches batches(const std::vector<std::vector<float>>& samples) {
    Batches all;
    for (const auto& batch : samples) {
      all.emplace_back(torch::tensor(batch).unsqueeze(1), torch::zeros(std::ssize(batch)));
    }
    return all;
  }
  fs::SupervisedEngine make_trainer(const fs::TrainerOptions<>& options) {
    const auto mean = [](const at::Tensor& y_pred, const at::Tensor&) { return y_pred.mean(); };
    return fs::create_supervised_trainer(model, optimizer, mean, options);
  }
  double weight() { return model->weight.item<double>(); }

  torch::nn::Linear model = one_weight();
  torch::optim::SGD optimizer{model->parameters(), 1.0};
};

TEST_F(Supervised, OptionsGiveTheirWeights) {
  const auto once = [](const at::Tensor&, const at::Tensor&) -> fs::Count { return 1; };
  const auto doubled = [](const at::Tensor& tensor) { return 2 * tensor; };
  const auto negated = [](const torch::data::Example<>& batch, c10::Device to, bool) {
    return torch::data::Example<>(-batch.data.to(to), batch.target.to(to));
  };
  const std::pair<fs::TrainerOptions<>, double> cases[] = {
      {{}, -6},
      {{.non_blocking = true, .deterministic = true}, -6},
      {{.gradient_accumulation_steps = 2}, -2},  // Ignite weighs the batches alike, and gives -3.
      {{.gradient_accumulation_steps = 2, .count = once}, -3},
      {{.gradient_accumulation_steps = 4}, -2},
      {{.gradient_accumulation_steps = 4, .tail = fs::Tail::carry}, 0},
      {{.clip_grad_norm = 2.0}, -3},
      {{.clip_grad_value = 0.5}, -1},
      {{.prepare_batch = negated}, 6},
      {{.model_fn = [&](const at::Tensor& x) { return 3 * model(x); }}, -18},
      {{.model_transform = doubled}, -12}};
  for (size_t i = 0; i < std::size(cases); ++i) {
    torch::nn::init::zeros_(model->weight);
    make_trainer(cases[i].first).run(batches({{1, 1, 1}, {5}}));
    EXPECT_NEAR(weight(), cases[i].second, 1e-5) << "case " << i;
  }
}

TEST_F(Supervised, AShortWindowIsFlushedOrCarried) {
  for (const auto& [tail, expected] : {std::pair(fs::Tail::flush, std::vector{2, 4}),
                                       std::pair(fs::Tail::carry, std::vector{1, 3})}) {
    auto trainer = make_trainer({.gradient_accumulation_steps = 2, .tail = tail});
    std::vector<int> steps;
    trainer.on(fs::events::epoch_completed,
               [&](auto& e) { steps.push_back(e.state().optimizer_steps); });
    trainer.run(batches({{1}, {1}, {1}}), {.max_epochs = 2});
    EXPECT_EQ(steps, expected);
  }
}

TEST_F(Supervised, HandlersSeeGradientsBeforeClippingAndAfterTheStep) {
  auto trainer = make_trainer({.clip_grad_value = 2.0});
  std::vector<double> seen;
  trainer.on(
      fs::events::gradients_ready | fs::events::optimizer_stepped | fs::events::iteration_completed,
      [&] { seen.push_back(model->weight.grad().item<double>()); });
  trainer.run(batches({{3}, {1}}));
  EXPECT_THAT(seen, ElementsAre(3, 2, 2, 1, 1, 1));
}

TEST_F(Supervised, BothHalfTypesWorkAndTheLossStaysOnTheDevice) {
  for (const auto& [mode, type] :
       {std::pair(fs::AmpMode::bf16, at::kBFloat16), std::pair(fs::AmpMode::fp16, at::kHalf)}) {
    const double before = weight();
    auto trainer = make_trainer({.amp_mode = mode, .scaler = false});
    const fs::SupervisedOutput& output = trainer.run(batches({{2}})).output;
    EXPECT_EQ(output.y_pred.scalar_type(), type);
    EXPECT_EQ(output.loss.device(), device());
    EXPECT_FALSE(output.loss.requires_grad());
    EXPECT_EQ(weight(), before - 2);
  }
}

TEST_F(Supervised, AnOverflowFiresStepSkipped) {
  auto trainer = make_trainer({.amp_mode = fs::AmpMode::fp16, .scaler = true});
  std::vector<std::string_view> fired;
  trainer.on(fs::events::optimizer_stepped | fs::events::step_skipped,
             [&](auto& e) { fired.push_back(e.last_event().name()); });
  trainer.run(batches({{INFINITY}, {1}}));
  EXPECT_THAT(fired, ElementsAre("step_skipped", "optimizer_stepped"));
  EXPECT_EQ(weight(), -1);
}

TEST_F(Supervised, ModulesKeepTheModeThatTheUserGaveThem) {
  const torch::nn::Dropout frozen(1.0);
  const torch::nn::Dropout active(1.0);
  torch::nn::Sequential both(frozen, model, active);
  frozen.ptr()->eval();
  torch::nn::init::ones_(model->weight);
  auto evaluator = fs::create_supervised_evaluator(both);
  EXPECT_EQ(evaluator.run(batches({{4}})).output.y_pred.item<double>(), 4);
  const auto loss = [](const at::Tensor& y_pred, const at::Tensor&) { return y_pred.sum(); };
  auto trainer = fs::create_supervised_trainer(both, optimizer, loss);
  EXPECT_EQ(trainer.run(batches({{4}})).output.y_pred.item<double>(), 0);
  EXPECT_FALSE(frozen->is_training());
  EXPECT_TRUE(active->is_training());
}

TEST_F(Supervised, TheStepServesAnEngineOfYourOwn) {
  const auto loss = [](const at::Tensor& y_pred, const at::Tensor&) { return y_pred.mean() + 7; };
  const auto keep_loss = [](const auto&, const auto&, const auto&, const at::Tensor& value) {
    return value.item<double>();
  };
  const auto step = fs::supervised_training_step(model, optimizer, loss,
                                                 fs::TrainerOptions{.output_transform = keep_loss});
  auto twice = fs::make_engine<torch::data::Example<>>(
      [step](fs::EngineBase& engine, torch::data::Example<>& batch) {
        step(engine, batch);
        return step(engine, batch);
      });
  EXPECT_EQ(twice.run(batches({{2}})).output, 3);
  EXPECT_EQ(twice.state().optimizer_steps, 2);
}

}  // namespace
