// A handler follows its own optimizer and model, as they are now.

#include <numbers>

#include "tests/handlers/helpers.h"

namespace {

using namespace fs::testing;
namespace events = fs::events;
namespace nn = torch::nn;

// One engine that trains two models, each with an optimizer of its own.
struct TwoSteps {
  fs::Engine<torch::data::Example<>> make_engine() {
    const auto one = fs::supervised_training_step(first, optimizer, nn::MSELoss());
    const auto two = fs::supervised_training_step(second, other, nn::MSELoss());
    return fs::make_engine<torch::data::Example<>>(
        [one, two](fs::EngineBase& self, const torch::data::Example<>& batch) {
          one(self, batch);
          two(self, batch);
        });
  }

  nn::Linear first = scalar_model(1);
  nn::Linear second = scalar_model(1);
  fs::SGD optimizer{first->parameters(), 0.1};
  fs::SGD other{second->parameters(), 0.1};
  fs::Engine<torch::data::Example<>> engine = make_engine();
};

TEST(Subject, AScheduleCountsItsOwnOptimizersSteps) {
  TwoSteps run;
  fs::WarmupCosineScheduler(run.optimizer, {.total_steps = 10}).attach(run.engine);
  fs::ExponentialScheduler(run.other, {.gamma = 0.5})
      .attach(run.engine, events::optimizer_stepped.every(2));
  run.engine.run(ones_with_target(0, 5));
  EXPECT_NEAR(rate_of(run.optimizer), 0.05, 1e-12);
  EXPECT_NEAR(rate_of(run.other), 0.025, 1e-12);
}

TEST(Subject, AnAverageCountsItsOwnModelsSteps) {
  TwoSteps run;
  const fs::EMAHandler ema(run.first, {.momentum = 0.5});
  ema.attach(run.engine);
  run.engine.run(ones_with_target(0, 2));
  // The weight goes from 1 to 0.8 and 0.64.
  EXPECT_NEAR(weight_of(ema.ema_model()), ((1 + 0.8) / 2 + 0.64) / 2, 1e-6);
}

// It notes the rates that each step uses.
struct OneStep {
  OneStep() {
    trainer.on(events::gradients_ready, [this] {
      rates.resize(optimizer.param_groups().size());
      for (size_t i = 0; i < rates.size(); ++i) rates[i].push_back(rate_of(optimizer, i));
    });
  }

  nn::Linear model = scalar_model(0);
  fs::SGD optimizer{model->parameters(), 1};
  fs::SupervisedEngine trainer = fs::create_supervised_trainer(model, optimizer, nn::MSELoss());
  std::vector<std::vector<double>> rates;
};

TEST(Subject, AWarmUpAndAPlateauMultiply) {
  OneStep run;
  fs::PiecewiseLinear(run.optimizer, {{0, 0.0}, {2, 1.0}}).attach(run.trainer);
  fs::ReduceLROnPlateauScheduler(run.trainer, run.optimizer,
                                 [](const fs::EngineBase&) { return 1.0; },
                                 {.factor = 0.5, .patience = 0})
      .attach(run.trainer, events::epoch_completed);
  run.trainer.run(ones_with_target(0, 3), {.max_epochs = 4});
  EXPECT_THAT(run.rates.at(0), are_near({0, 0.5, 1, 1, 1, 1, 0.5, 0.5, 0.5, 0.25, 0.25, 0.25}));
}

TEST(Subject, AScheduleDrivesAGroupThatIsAddedLater) {
  OneStep run;
  const nn::Linear late = scalar_model(0);
  fs::WarmupCosineScheduler(run.optimizer, {.total_steps = 4}).attach(run.trainer);
  run.trainer.on(events::epoch_started.once(2),
                 [&] { add_group(run.optimizer, late->parameters(), 1); });
  run.trainer.run(ones_with_target(0), {.max_epochs = 4});
  const auto cosine = [](int step) { return (1 + std::cos(std::numbers::pi * step / 4)) / 2; };
  EXPECT_THAT(run.rates.at(1), are_near({cosine(1), cosine(2), cosine(3)}));
  EXPECT_EQ(rate_of(run.optimizer, 1), 0);
}

TEST(Subject, AScheduleStartsFromTheRateThatTheRunStartsWith) {
  OneStep run;
  fs::ExponentialScheduler(run.optimizer, {.gamma = 0.5}).attach(run.trainer);
  run.optimizer.param_groups()[0].options().set_lr(0.4);
  run.trainer.run(ones_with_target(0, 3));
  EXPECT_THAT(run.rates.at(0), are_near({0.4, 0.2, 0.1}));
}

TEST(Subject, AnAverageStartsFromWeightsThatAreLoadedAfterItWasMade) {
  OneStep run;
  const fs::EMAHandler ema(run.model);
  ema.attach(run.trainer);
  fs::load_state_dict(run.model, fs::state_dict(scalar_model(100)));
  run.trainer.run(ones_with_target(100, 3));
  EXPECT_EQ(weight_of(ema.ema_model()), 100);
}

}  // namespace
