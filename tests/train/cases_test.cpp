// The supervised trainer on problems that are small enough to work by hand.

#include <torch/csrc/jit/frontend/tracer.h>
#include <torch/script.h>

#include "firesteel/devices/device.h"
#include "tests/train/problems.h"

namespace {

using fs::AmpMode;
using fs::testing::error_of;
using fs::testing::Line;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

struct Expected {
  int64_t steps;
  fs::Tail tail;
  double weight;
  double bias;
  double last_loss;
};

// From the same loop in PyTorch.
constexpr std::array kLineResults{Expected{1, fs::Tail::flush, 0.150141, 0.360141, 0.305420},
                                  Expected{3, fs::Tail::carry, 0.054000, 0.113333, 0.0135645},
                                  Expected{3, fs::Tail::flush, 0.171567, 0.238787, 0.0135645}};

// With no scaler, which would skip steps until it had found its scale.
template <class Model>
void expect_fit(const Model& model, Line& line, const Expected& expected, AmpMode amp_mode) {
  auto trainer = fs::create_supervised_trainer(model, line.optimizer, torch::nn::MSELoss(),
                                               {.amp_mode = amp_mode,
                                                .scaler = false,
                                                .gradient_accumulation_steps = expected.steps,
                                                .tail = expected.tail});
  const auto& state = trainer.run(Line::points());
  const double tolerance = amp_mode == AmpMode::off ? 2e-6 : 0.005;
  EXPECT_NEAR(line.weight(), expected.weight, tolerance);
  EXPECT_NEAR(line.bias(), expected.bias, tolerance);
  EXPECT_NEAR(state.output.loss.template item<double>(), expected.last_loss, tolerance);
  EXPECT_FALSE(state.output.loss.requires_grad());
  EXPECT_EQ(state.output.loss.device(), fs::testing::device());
}

torch::jit::Module traced(const Line& line) {
  torch::jit::Module module("Line");
  module.register_parameter("weight", line.model->weight, /*is_buffer=*/false);
  module.register_parameter("bias", line.model->bias, /*is_buffer=*/false);
  const auto forward = [&](const torch::jit::Stack& inputs) {
    return torch::jit::Stack{
        torch::linear(inputs[0].toTensor(), line.model->weight, line.model->bias)};
  };
  const auto graph = torch::jit::tracer::trace(
                         {torch::ones({1, 1}, fs::testing::device())}, forward,
                         [](const torch::Tensor&) { return ""; }, /*strict=*/true,
                         /*force_outplace=*/false, &module)
                         .first->graph;
  module.type()->addMethod(module._ivalue()->compilation_unit()->create_function(
      c10::QualifiedName(*module.type()->name(), "forward"), graph));
  return module;
}

TEST(Trainer, FitsALineWithEveryKindOfModelAndPrecision) {
  for (const AmpMode amp_mode : {AmpMode::off, AmpMode::bf16, AmpMode::fp16}) {
    for (const Expected& expected : kLineResults) {
      SCOPED_TRACE(testing::Message()
                   << "amp " << static_cast<int>(amp_mode) << ", steps " << expected.steps);
      Line module;
      expect_fit(module.model, module, expected, amp_mode);
      Line script;
      expect_fit(traced(script), script, expected, amp_mode);
      Line callable;
      expect_fit([&](const torch::Tensor& x) { return callable.model(x); }, callable, expected,
                 amp_mode);
    }
  }
}

TEST(Trainer, ShowsTheStepsThatTheScalerSkips) {
  for (const int64_t size : {1, 64}) {
    Line line;
    auto trainer = fs::create_supervised_trainer(line.model, line.optimizer, torch::nn::MSELoss(),
                                                 {.amp_mode = AmpMode::fp16, .scaler = true});
    std::vector<double> scales;
    std::vector<double> weights;
    trainer.on(fs::events::step_skipped,
               [&](auto& engine) { scales.push_back(engine.state().scaler->get_scale()); });
    trainer.on(fs::events::optimizer_stepped,
               [&] { weights.insert(weights.end(), {line.weight(), line.bias()}); });
    const auto& state =
        trainer.run(fs::testing::Batches(4, {torch::ones({size, 1}), torch::ones({size, 1})}));
    EXPECT_THAT(scales, ElementsAre(32768, 16384));
    EXPECT_THAT(weights, testing::Pointwise(testing::DoubleNear(1e-3), {0.2, 0.2, 0.32, 0.32}));
    EXPECT_EQ(state.skipped_steps, 2);
    EXPECT_EQ(state.optimizer_steps, 2);
    EXPECT_EQ(state.output.y_pred.scalar_type(), torch::kHalf);
    EXPECT_EQ(state.output.loss.scalar_type(), torch::kFloat);
  }
}

TEST(Trainer, StateHoldsOnlyAScalerThatItMade) {
  Line line;
  const auto scaler_after = [&](const fs::ScalerOption& scaler) {
    return fs::create_supervised_trainer(line.model, line.optimizer, torch::nn::MSELoss(),
                                         {.amp_mode = AmpMode::fp16, .scaler = scaler})
        .run(Line::points())
        .scaler;
  };
  EXPECT_NE(scaler_after({}), nullptr);
  EXPECT_NE(scaler_after(true), nullptr);
  EXPECT_EQ(scaler_after(false), nullptr);
  EXPECT_EQ(scaler_after(std::make_shared<fs::GradScaler>()), nullptr);
}

TEST(Trainer, RefusesWrongOptionsBeforeAnyStep) {
  Line line;
  torch::optim::LBFGS lbfgs(line.model->parameters());
  const auto refusal = [&](torch::optim::Optimizer& optimizer,
                           const fs::TrainerOptions<>& options) {
    return error_of([&] {
      fs::create_supervised_trainer(line.model, optimizer, torch::nn::MSELoss(), options);
    });
  };
  EXPECT_THAT(refusal(line.optimizer, {.gradient_accumulation_steps = 0}),
              HasSubstr("at least 1, got 0"));
  EXPECT_THAT(refusal(line.optimizer, {.gradient_accumulation_steps = -2}), HasSubstr("got -2"));
  EXPECT_THAT(refusal(line.optimizer, {.scaler = true}), HasSubstr("a scaler needs AMP"));
  EXPECT_THAT(refusal(line.optimizer, {.clip_grad_norm = 0}), HasSubstr("clip_grad_norm above 0"));
  const torch::Device other = fs::testing::device().is_cpu() ? torch::kMeta : torch::kCPU;
  EXPECT_THAT(refusal(line.optimizer, {.device = other}),
              AllOf(HasSubstr(other.str()), HasSubstr(fs::testing::device().str())));
  EXPECT_THAT(refusal(line.optimizer, {.device = torch::Device("cuda:99")}),
              AllOf(HasSubstr("'cuda:99' is not available"), HasSubstr("has cpu")));
  EXPECT_THAT(refusal(lbfgs, {.amp_mode = AmpMode::fp16, .scaler = true}),
              AllOf(HasSubstr("LBFGS"), HasSubstr("scaler")));
  EXPECT_THAT(refusal(lbfgs, {.amp_mode = AmpMode::fp16}), HasSubstr("set .scaler = false"));
  EXPECT_THAT(refusal(lbfgs, {.gradient_accumulation_steps = 2}),
              AllOf(HasSubstr("LBFGS"), HasSubstr("accumulation")));
}

TEST(Trainer, RunsLbfgsThroughItsClosure) {
  Line line;
  auto trainer = fs::create_supervised_trainer(
      line.model, torch::optim::LBFGS(line.model->parameters()), torch::nn::MSELoss());
  const torch::Tensor x = torch::tensor({{0.0F}, {1.0F}, {2.0F}});
  EXPECT_EQ(trainer.run(fs::testing::Batches{{x, 2 * x + 1}}).optimizer_steps, 1);
  EXPECT_NEAR(line.weight(), 2, 1e-2);
  EXPECT_NEAR(line.bias(), 1, 1e-2);
}

}  // namespace
