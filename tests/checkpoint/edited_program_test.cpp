// What the author has edited since the checkpoint holds, or is refused by name.

#include "tests/checkpoint/helpers.h"
#include "tests/handlers/helpers.h"

namespace {

using namespace fs::testing;
using ::testing::AllOf;
using ::testing::HasSubstr;
namespace events = fs::events;
namespace nn = torch::nn;

// The loss is the product of two weights that start at 1, so each has the other as its gradient.
struct Product {
  Product(const TemporaryFolder& folder, const fs::SGDOptions& options)
      : optimizer(model->parameters(), options),
        saved(fs::save_and_resume(trainer, folder.path(), {.quiet = true})) {
    trainer.on(events::gradients_ready, [this] { rates.push_back(rate_of(optimizer)); });
  }

  /// Returns the warnings.
  std::string run(int64_t epochs) {
    return stderr_of([&] { trainer.run(ones_with_target(0), {.max_epochs = epochs}); });
  }

  nn::Linear body = scalar_model(1);
  nn::Linear head = scalar_model(1);
  nn::Sequential model{body, head};
  fs::SGD optimizer;
  fs::SupervisedEngine trainer = fs::create_supervised_trainer(model, optimizer, nn::L1Loss());
  fs::ResumeHandle saved;
  std::vector<double> rates;
};

TEST(EditedProgram, TrainsAtItsNewRateAndSaysSoOnce) {
  const TemporaryFolder folder;
  Product(folder, 0.1).run(1);
  Product edited(folder, 0.001);
  EXPECT_THAT(edited.run(2), AllOf(HasSubstr("0.1 for lr"), HasSubstr("has 0.001")));
  EXPECT_NEAR(weight_of(edited.head), 0.9 - 0.001 * 0.9, 1e-6);

  Product again(folder, 0.001);
  EXPECT_EQ(again.run(3), "");
  EXPECT_THAT(again.rates, are_near({0.001}));
}

TEST(EditedProgram, WithoutItsSchedulerTrainsAtItsOwnRate) {
  for (const int64_t warmup : {0, 1}) {
    const TemporaryFolder folder;
    Product first(folder, 0.1);
    fs::WarmupCosineScheduler(first.optimizer, {.total_steps = 2, .warmup_steps = warmup})
        .attach(first.trainer);
    first.trainer.on(events::epoch_completed.once(1), [&] {
      first.optimizer.param_groups()[0].options().set_lr(rate_of(first.optimizer) / 2);
    });
    first.run(3);
    ASSERT_EQ(rate_of(first.optimizer), 0);
    Product edited(folder, 0.1);
    EXPECT_THAT(edited.run(4), HasSubstr("this program has none; the run goes on at 0.05"));
    EXPECT_THAT(edited.rates, are_near({0.05}));
  }
}

TEST(EditedProgram, WithAnotherSchedulerStartsThatFromItsOwnRate) {
  const TemporaryFolder folder;
  Product first(folder, 0.1);
  fs::WarmupCosineScheduler(first.optimizer, {.total_steps = 2}).attach(first.trainer);
  first.run(2);
  Product edited(folder, 0.1);
  fs::ExponentialScheduler(edited.optimizer, {.gamma = 0.5}).attach(edited.trainer);
  edited.run(4);
  EXPECT_THAT(edited.rates, are_near({0.1, 0.05}));
}

TEST(EditedProgram, KeepsARateThatItSetsAfterLoadingUnderAScheduler) {
  const TemporaryFolder folder;
  for (const int64_t epochs : {2, 4}) {
    Product run(folder, 0.1);
    fs::ExponentialScheduler(run.optimizer, {.gamma = 0.5}).attach(run.trainer);
    run.saved.load();
    if (epochs == 4) run.optimizer.param_groups()[0].options().set_lr(0.004);
    run.run(epochs);
    EXPECT_THAT(run.rates, epochs == 4 ? are_near({0.004, 0.002}) : are_near({0.1, 0.05}));
  }
}

TEST(EditedProgram, IsOneWhoseHandlerOfStartedSetsAnotherRate) {
  const TemporaryFolder folder;
  const auto rates = [&](double at_start, int64_t epochs) {
    Product run(folder, 0.1);
    const auto set = [&](double rate) { run.optimizer.param_groups()[0].options().set_lr(rate); };
    run.trainer.on(events::started, [&] { set(at_start); });
    run.trainer.on(events::epoch_completed, [&] { set(rate_of(run.optimizer) / 2); });
    run.run(epochs);
    return run.rates;
  };
  EXPECT_THAT(rates(0.04, 2), are_near({0.04, 0.02}));
  EXPECT_THAT(rates(0.04, 3), are_near({0.01}));
  EXPECT_THAT(rates(0.03, 4), are_near({0.03}));
}

TEST(EditedProgram, MustFreezeANormBehindALambdaAgain) {
  const TemporaryFolder folder;
  const auto running_mean = [&](int64_t epochs, bool freezes_at_start) {
    nn::BatchNorm1d norm(1);
    norm->to(device());
    nn::Linear head = scalar_model(1);
    auto trainer = fs::create_supervised_trainer([&](const at::Tensor& x) { return head(norm(x)); },
                                                 fs::SGD(head->parameters(), 0), nn::L1Loss());
    fs::save_and_resume(trainer, folder.path(), {.quiet = true});
    trainer.on(events::epoch_completed.once(1), [&] { fs::freeze(norm); });
    if (freezes_at_start) trainer.on(events::started, [&] { fs::freeze(norm); });
    const at::Tensor x = torch::tensor({{9.0F}, {11.0F}});
    trainer.run(Examples{{x, x}}, {.max_epochs = epochs});
    return norm->running_mean.item<double>();
  };
  EXPECT_NEAR(running_mean(2, false), 1, 1e-6);
  EXPECT_THAT(error_of([&] { running_mean(4, false); }),
              HasSubstr("call it again in a handler of started"));
  EXPECT_NEAR(running_mean(4, true), 1, 1e-6);
}

TEST(EditedProgram, TrainsWithItsNewWeightDecay) {
  const TemporaryFolder folder;
  Product(folder, 0.1).run(1);
  Product edited(folder, fs::SGDOptions(0.1).weight_decay(2));
  EXPECT_THAT(edited.run(2), HasSubstr("weight_decay"));
  EXPECT_NEAR(weight_of(edited.head), 0.9 - 0.1 * (0.9 + 2 * 0.9), 1e-6);
}

TEST(EditedProgram, SchedulesFromItsNewRate) {
  const TemporaryFolder folder;
  const auto run = [&](double rate, int64_t epochs) {
    Product program(folder, rate);
    fs::ExponentialScheduler(program.optimizer, {.gamma = 0.5}).attach(program.trainer);
    const bool has_warned = !program.run(epochs).empty();
    return std::pair(program.rates, has_warned);
  };
  using ::testing::Pair;
  EXPECT_THAT(run(0.1, 1), Pair(are_near({0.1}), false));
  EXPECT_THAT(run(0.1, 2), Pair(are_near({0.05}), false));
  EXPECT_THAT(run(0.001, 4), Pair(are_near({0.001 / 4, 0.001 / 8}, 1e-12), true));
  EXPECT_THAT(run(0.001, 5), Pair(are_near({0.001 / 16}, 1e-12), false));
}

TEST(EditedProgram, FollowsItsLongerSchedule) {
  const TemporaryFolder folder;
  const auto run = [&](int64_t total_steps, int64_t epochs) {
    Product program(folder, 0.1);
    fs::PolynomialScheduler(program.optimizer, {.total_steps = total_steps})
        .attach(program.trainer);
    program.run(epochs);
    return program.rates;
  };
  EXPECT_THAT(run(2, 2), are_near({0.1, 0.05}));
  EXPECT_THAT(run(10, 4), are_near({0.08, 0.07}));
}

TEST(EditedProgram, FollowsItsNewDecayAndSaysSoOnce) {
  const TemporaryFolder folder;
  const auto run = [&](double gamma, int64_t epochs) {
    Product program(folder, 0.1);
    fs::ExponentialScheduler(program.optimizer, {.gamma = gamma}).attach(program.trainer);
    const std::string warnings = program.run(epochs);
    return std::pair(program.rates, warnings);
  };
  using ::testing::Pair;
  run(0.5, 1);
  EXPECT_THAT(run(0.8, 2), Pair(are_near({0.08}), AllOf(HasSubstr("0.05"), HasSubstr("0.08"))));
  EXPECT_THAT(run(0.8, 3), Pair(are_near({0.064}), ""));
}

TEST(EditedProgram, NamesTheNewOptionsOfAPlateauAndOfEarlyStopping) {
  const TemporaryFolder folder;
  const auto run = [&](double factor, double min_delta, int64_t epochs) {
    Product program(folder, 0.1);
    const auto flat = [](const fs::EngineBase&) { return 1.0; };
    fs::ReduceLROnPlateauScheduler(program.trainer, program.optimizer, flat,
                                   {.factor = factor, .patience = 0})
        .attach(program.trainer, events::epoch_completed);
    fs::EarlyStopping(program.trainer, flat, {.patience = 9, .min_delta = min_delta})
        .attach(program.trainer, events::epoch_completed);
    const std::string warnings = program.run(epochs);
    return std::pair(program.rates, warnings);
  };
  using ::testing::Pair;
  run(0.5, 0, 2);
  EXPECT_THAT(run(0.2, 1, 4),
              Pair(are_near({0.05, 0.01}), AllOf(HasSubstr("factor"), HasSubstr("min_delta"))));
  EXPECT_THAT(run(0.2, 1, 5), Pair(are_near({0.002}), ""));
}

TEST(EditedProgram, TrainsWhatItNoLongerFreezes) {
  const TemporaryFolder folder;
  {
    Product frozen(folder, 0.1);
    fs::freeze(frozen.body);
    frozen.run(1);
  }
  Product edited(folder, 0.1);
  EXPECT_THAT(edited.run(2), AllOf(HasSubstr("frozen"), HasSubstr("0.weight")));
  EXPECT_NEAR(weight_of(edited.body), 1 - 0.1 * 0.9, 1e-6);
  EXPECT_TRUE(edited.body->is_training());
}

TEST(EditedProgram, LeavesAloneWhatItNowFreezes) {
  const TemporaryFolder folder;
  Product(folder, 0.1).run(1);
  Product edited(folder, 0.1);
  fs::freeze(edited.body);
  EXPECT_THAT(edited.run(2), HasSubstr("frozen"));
  EXPECT_NEAR(weight_of(edited.body), 0.9, 1e-6);
}

TEST(UneditedProgram, GetsTheRateAndTheFreezeThatAHandlerMade) {
  const TemporaryFolder folder;
  {
    Product first(folder, 0.1);
    first.trainer.on(events::epoch_completed.once(1), [&] {
      first.optimizer.param_groups()[0].options().set_lr(0.02);
      fs::freeze(first.body);
    });
    first.run(1);
  }
  Product resumed(folder, 0.1);
  EXPECT_EQ(resumed.run(2), "");
  EXPECT_NEAR(weight_of(resumed.body), 0.9, 1e-6);
  EXPECT_NEAR(weight_of(resumed.head), 0.9 - 0.02 * 0.9, 1e-6);
}

// "flat" is 100 in every epoch, and "rising" is the epoch.
struct Watched {
  explicit Watched(const TemporaryFolder& folder) {
    trainer.on(events::epoch_completed, [this] {
      trainer.state().metrics["flat"] = 100;
      trainer.state().metrics["rising"] = trainer.state().epoch;
    });
    fs::save_and_resume(trainer, folder.path(), {.quiet = true});
  }

  Watched& stop_on(fs::Score score, int64_t patience) {
    fs::EarlyStopping(trainer, std::move(score), {.patience = patience, .goal = fs::Goal::maximize})
        .attach(trainer, events::epoch_completed);
    return *this;
  }

  int64_t run(int64_t epochs) {
    return trainer.run({.max_epochs = epochs, .epoch_length = 1}).epoch;
  }

  fs::Engine<> trainer{[] {}};
};

TEST(EditedProgram, GivesEachEarlyStoppingItsOwnState) {
  const TemporaryFolder folder;
  EXPECT_EQ(Watched(folder).stop_on("flat", 9).stop_on("rising", 2).run(3), 3);
  EXPECT_EQ(Watched(folder).stop_on("rising", 2).stop_on("flat", 9).run(5), 5);
  EXPECT_THAT(stderr_of([&] { EXPECT_EQ(Watched(folder).stop_on("rising", 2).run(20), 20); }),
              HasSubstr("goes on without it"));
}

TEST(EditedProgram, IsRefusedIfItIsNotKnownWhichStateIsWhose) {
  const TemporaryFolder folder;
  const auto flat = [](const fs::EngineBase&) { return 100.0; };
  const auto rising = [](const fs::EngineBase& engine) { return double(engine.state().epoch); };
  Watched(folder).stop_on(flat, 9).stop_on(rising, 2).run(3);
  EXPECT_THAT(error_of([&] { Watched(folder).stop_on(rising, 2).run(6); }),
              AllOf(HasSubstr("2 of 'EarlyStopping'"), HasSubstr("attach the same ones")));
  EXPECT_EQ(Watched(folder).stop_on(flat, 9).stop_on(rising, 2).run(20), 10);
}

TEST(EditedProgram, GoesOnWithMorePatience) {
  const TemporaryFolder folder;
  EXPECT_EQ(Watched(folder).stop_on("flat", 2).run(20), 3);
  EXPECT_EQ(Watched(folder).stop_on("flat", 2).run(20), 3);
  EXPECT_EQ(Watched(folder).stop_on("flat", 5).run(20), 6);
}

}  // namespace
