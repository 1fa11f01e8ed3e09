// A tensor that a model registers under two names is one weight.

#include "firesteel/logging/log_handlers.h"
#include "firesteel/optim/auto_optim.h"
#include "firesteel/optim/fused.h"
#include "tests/logging/recorder.h"
#include "tests/train/problems.h"

namespace {

using fs::testing::Slope;
using torch::Tensor;

/// w = 0 under two names. A sample of 1 gives it the gradient 2.
struct Tied : torch::nn::Module {
  Tensor forward(const Tensor& x) const { return x * encoder + x * decoder; }
  double weight() const { return encoder.item<double>(); }

  fs::SupervisedEngine trainer(const fs::OptimizerRef& optimizer,
                               const fs::TrainerOptions<>& options = {}) {
    return fs::create_supervised_trainer(
        *this, optimizer, [](const Tensor& terms, const Tensor& /*y*/) { return terms.mean(); },
        options);
  }

  Tensor encoder = register_parameter("encoder", torch::zeros({1}, fs::testing::device()));
  Tensor decoder = register_parameter("decoder", encoder);
};

using MakeOptimizer = fs::OptimizerRef (*)(const Tied&);

template <class Optimizer>
fs::OptimizerRef at_rate_one(const Tied& model) {
  return Optimizer(model.parameters(), 1);
}

fs::OptimizerRef sharded(const Tied& model) {
  return fs::distributed::auto_optim(torch::optim::SGD(model.parameters(), 1),
                                     {.shard_state = true});
}

constexpr std::array<MakeOptimizer, 3> kKindsOfSgd{at_rate_one<fs::SGD>,
                                                   at_rate_one<torch::optim::SGD>, sharded};

TEST(TiedWeight, TakesOneStep) {
  for (const MakeOptimizer make : kKindsOfSgd) {
    for (const bool capture : {false, true}) {
      Tied model;
      ASSERT_EQ(model.parameters().size(), 2);
      auto trainer = model.trainer(make(model), {.capture = capture});
      for (const double expected : {-2, -4}) {
        trainer.step(Slope::batches({{1}})[0]);
        EXPECT_EQ(model.weight(), expected);
      }
    }
  }
}

TEST(TiedWeight, TakesOneStepInALoopOfOnesOwn) {
  Tied model;
  fs::SGD optimizer(model.parameters(), 1);
  model.forward(torch::ones({1}, fs::testing::device())).sum().backward();
  optimizer.step();
  EXPECT_EQ(model.weight(), -2);
}

// The first step of each is the rate, whatever the gradient.
TEST(TiedWeight, TakesOneStepOfAnAdaptiveOptimizer) {
  namespace optim = torch::optim;
  for (const MakeOptimizer make :
       {at_rate_one<fs::Adam>, at_rate_one<fs::AdamW>, at_rate_one<fs::Adagrad>,
        at_rate_one<optim::Adam>, at_rate_one<optim::AdamW>, at_rate_one<optim::Adagrad>}) {
    Tied model;
    model.trainer(make(model)).run(Slope::batches({{1}}));
    EXPECT_NEAR(model.weight(), -1, 1e-4);
  }
}

TEST(TiedWeight, CountsOnceInTheClippedAndTheLoggedNorm) {
  for (const MakeOptimizer make : kKindsOfSgd) {
    Tied model;
    auto trainer = model.trainer(make(model), {.clip_grad_norm = 1});
    fs::Logger logger(trainer);
    const auto recorder = fs::testing::Recorder::of(logger);
    logger.attach(trainer, fs::GradNormHandler(model), fs::events::gradients_ready);
    trainer.run(Slope::batches({{1}}));
    logger.flush();
    EXPECT_NEAR(model.weight(), -1, 1e-5);
    EXPECT_EQ(recorder->value("grad_norm"), 2);
  }
}

TEST(TiedWeight, IsRescaledOnceInAShortWindow) {
  for (const MakeOptimizer make : kKindsOfSgd) {
    Tied model;
    model.trainer(make(model), {.gradient_accumulation_steps = 4}).run(Slope::batches({{1}}));
    EXPECT_EQ(model.weight(), -2);
  }
}

TEST(TiedWeight, IsUnscaledOnce) {
  for (const MakeOptimizer make : kKindsOfSgd) {
    Tied model;
    model.trainer(make(model), {.amp_mode = fs::AmpMode::fp16}).run(Slope::batches({{1}}));
    EXPECT_EQ(model.weight(), -2);
  }
}

TEST(TiedWeight, TakesOneStepInAGroupThatIsAddedLater) {
  Tied model;
  torch::optim::SGD optimizer({Slope().w}, 1);
  auto trainer = model.trainer(optimizer);
  optimizer.add_param_group(model.parameters());
  trainer.run(Slope::batches({{1}}));
  EXPECT_EQ(model.weight(), -2);
}

TEST(TiedWeight, IsRefusedInTwoGroups) {
  Tied model;
  const std::vector<torch::optim::OptimizerParamGroup> groups{std::vector{model.encoder},
                                                              std::vector{model.decoder}};
  const auto refusal = testing::HasSubstr("in groups 0 and 1; if it is a tied weight");
  EXPECT_THAT(fs::testing::error_of([&] { const fs::SGD optimizer(groups, 1); }), refusal);
  EXPECT_THAT(fs::testing::error_of([&] { model.trainer(torch::optim::SGD(groups, 1)); }), refusal);
}

}  // namespace
