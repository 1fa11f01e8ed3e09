#include "tests/handlers/schedule_catalog.h"

namespace {

using fs::testing::error_of;
using ::testing::HasSubstr;

auto near_values(const std::vector<double>& values) {
  return ::testing::Pointwise(::testing::DoubleNear(1e-12), values);
}

// An engine whose step notes the rate that an optimizer step would use.
struct RateRecorder {
  std::shared_ptr<torch::optim::SGD> optimizer =
      std::make_shared<torch::optim::SGD>(std::vector{torch::zeros({1})}, 1.0);
  std::vector<double> rates;
  fs::Engine<> engine{[this](fs::Engine<>& self, fs::Nothing& /*batch*/) {
    rates.push_back(rate());
    self.fire(fs::events::optimizer_stepped);
  }};

  double rate() const { return optimizer->param_groups()[0].options().get_lr(); }
  void run(int64_t iterations) { engine.run({.max_iters = iterations, .epoch_length = 2}); }
};

TEST(Scheduler, FirstStepUsesTheFirstValue) {
  RateRecorder run;
  fs::WarmupCosineScheduler(run.optimizer, {.total_steps = 6, .warmup_steps = 3})
      .attach(run.engine);
  run.run(8);
  EXPECT_THAT(run.rates, near_values({0.25, 0.5, 0.75, 1, 0.75, 0.25, 0, 0}));
}

TEST(Scheduler, FirstEpochUsesTheFirstValueOnEitherEpochEvent) {
  for (const fs::Event event : {fs::events::epoch_started, fs::events::epoch_completed}) {
    RateRecorder run;
    fs::ExponentialScheduler(*run.optimizer, {.gamma = 0.5}).attach(run.engine, event);
    run.run(6);
    EXPECT_THAT(run.rates, near_values({1, 1, 0.5, 0.5, 0.25, 0.25})) << event.name();
  }
}

TEST(Scheduler, WarmsUpAnotherSchedule) {
  RateRecorder run;
  const fs::CosineAnnealingScheduler cosine(run.optimizer, {.start_value = 2, .cycle_size = 3});
  fs::create_lr_scheduler_with_warmup(cosine, {.warmup_duration = 3}).attach(run.engine);
  run.run(6);
  EXPECT_THAT(run.rates, near_values({0, 1, 2, 1.5, 0.5, 2}));
}

TEST(Scheduler, LoadingSetsTheValueAndTheOriginalBase) {
  RateRecorder first;
  fs::ExponentialScheduler(first.optimizer, {.gamma = 0.5}).attach(first.engine);
  first.run(3);

  RateRecorder second;
  fs::ExponentialScheduler(second.optimizer, {.gamma = 0.5}).attach(second.engine);
  second.engine.load_state_dict(first.engine.state_dict());
  EXPECT_EQ(second.rate(), 0.125);
  second.run(5);
  EXPECT_THAT(second.rates, near_values({0.125, 0.0625}));
}

TEST(Scheduler, SharesAnOptimizerPassedByPointer) {
  auto optimizer = std::make_shared<torch::optim::Adam>(std::vector{torch::zeros({1})});
  const std::weak_ptr<torch::optim::Adam> watched = optimizer;
  const fs::PiecewiseLinear scheduler({optimizer, fs::Param::momentum}, {{0, 0.5}});
  optimizer.reset();
  scheduler();
  ASSERT_FALSE(watched.expired());
  auto& options = watched.lock()->param_groups()[0].options();
  EXPECT_EQ(static_cast<torch::optim::AdamOptions&>(options).betas(), std::tuple(0.5, 0.999));
}

TEST(Scheduler, DrivesAnyNumber) {
  RateRecorder run;
  double temperature = 0;
  fs::ParamScheduler({"temperature", [&](double value) { temperature = value; }},
                     [](int64_t index) { return 1.0 / static_cast<double>(index + 1); })
      .attach(run.engine);
  EXPECT_EQ(temperature, 1);
  run.run(3);
  EXPECT_EQ(temperature, 0.25);
}

TEST(Scheduler, RefusesARunInWhichNoOptimizerStepFires) {
  RateRecorder run;
  fs::Engine<> silent([] {});
  fs::ExponentialScheduler(run.optimizer, {.gamma = 0.5}).attach(silent);
  EXPECT_THAT(fs::testing::error_of([&] { silent.run({.epoch_length = 2}); }),
              HasSubstr("has never fired it"));
}

TEST(EverySchedule, ResumesExactlyAndSimulatesItself) {
  using fs::testing::kScheduleSteps;
  for (const auto& [name, make] : fs::testing::schedule_catalog()) {
    fs::testing::ScheduledRun whole(make);
    const std::vector<double> simulated = whole.scheduler.simulate_values(kScheduleSteps);
    whole.run_to(kScheduleSteps);
    for (int64_t step = 0; step < kScheduleSteps; ++step) {
      EXPECT_FLOAT_EQ(whole.rows[step][name.ends_with("state") ? 3 : 0], simulated[step]) << name;
    }
    fs::testing::ScheduledRun first(make);
    first.run_to(10);
    fs::testing::ScheduledRun second(make);
    second.engine.load_state_dict(first.engine.state_dict());
    second.rows = first.rows;
    second.run_to(kScheduleSteps);
    EXPECT_EQ(second.rows, whole.rows) << name;
  }
}

TEST(EverySchedule, CompilesNothingAfterTheFirstStep) {
  if (!fs::testing::device().is_xla()) GTEST_SKIP() << "only the XLA device counts compiles";
  for (const auto& [name, make] : fs::testing::schedule_catalog()) {
    fs::testing::ScheduledRun run(make);
    run.run_to(1);
    const int64_t compiles = fs::xla_report().compiles;
    run.run_to(fs::testing::kScheduleSteps);
    EXPECT_EQ(fs::xla_report().compiles, compiles) << name;
  }
}

TEST(BatchSizeScheduler, MakesEachEpochOnePassAndResumesAnywhere) {
  using Batches = std::vector<std::vector<int64_t>>;
  const auto train = [](const std::filesystem::path& folder, int64_t stop, Batches& seen) {
    fs::TensorLoader data(at::arange(12), at::arange(12),
                          {.batch_size = 12, .shuffle = true, .seed = 1});
    auto engine = fs::make_engine<torch::data::Example<>>([&](torch::data::Example<>& batch) {
      const int64_t* first = batch.data.const_data_ptr<int64_t>();
      seen.emplace_back(first, first + batch.data.numel());
    });
    fs::BatchSizeScheduler([](int64_t epoch) {
      return std::array{6, 3, 8}.at(epoch);
    }).attach(engine, data);
    fs::save_and_resume(engine, folder, {.quiet = true});
    engine.on(fs::events::iteration_completed.once(stop), [&] { engine.terminate(); });
    engine.run(data, {.max_epochs = 3});
  };
  Batches whole;
  train(fs::testing::TemporaryFolder().path(), 99, whole);
  std::vector<size_t> sizes;
  for (const auto& batch : whole) sizes.push_back(batch.size());
  EXPECT_THAT(sizes, ::testing::ElementsAre(6, 6, 3, 3, 3, 3, 8, 4));
  for (int64_t stop = 1; stop < 8; ++stop) {
    const fs::testing::TemporaryFolder folder;
    Batches parts;
    train(folder.path(), stop, parts);
    train(folder.path(), 99, parts);
    EXPECT_EQ(parts, whole) << stop;
  }
}

TEST(Scheduler, RefusesBadArguments) {
  const auto optimizer = RateRecorder().optimizer;
  const fs::PiecewiseLinear flat(optimizer, {{0, 1.0}});
  EXPECT_THAT(error_of([&] { fs::CosineAnnealingScheduler(optimizer, {.cycle_size = 1}); }),
              HasSubstr("cycle_size of at least 2, got 1"));
  EXPECT_THAT(error_of([&] { fs::PiecewiseLinear(optimizer, {{5, 1.0}, {3, 0.0}}); }),
              HasSubstr("got 3 after 5"));
  EXPECT_THAT(error_of([&] { fs::ConcatScheduler({flat, flat}, {}); }), HasSubstr("duration"));
  EXPECT_THAT(error_of([&] { fs::ScheduledParam(optimizer, fs::Param::lr, 1); }),
              HasSubstr("got group 1"));
  EXPECT_THAT(error_of([&] { fs::ParamScheduler(optimizer, [](int64_t) { return NAN; })(); }),
              HasSubstr("expected a finite lr"));
  torch::optim::Adagrad adagrad({torch::zeros({1})}, torch::optim::AdagradOptions());
  EXPECT_THAT(error_of([&] { fs::OneCycleScheduler(adagrad, {.total_steps = 9}); }),
              HasSubstr("expected an optimizer with a momentum"));
}

}  // namespace
