#include <torch/torch.h>

#include <fstream>
#include <thread>

#include "firesteel/firesteel.h"
#include "tests/support/support.h"

namespace {

using namespace std::chrono_literals;
using fs::testing::close;
using fs::testing::device;
using fs::testing::error_of;
using fs::testing::TemporaryFolder;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

::testing::AssertionResult identical(const fs::Value& a, const fs::Value& b) {
  if (a.kind() != b.kind()) return ::testing::AssertionFailure() << a << " against " << b;
  if (a.kind() == fs::Value::Kind::tensor)
    return close(a.as<at::Tensor>(), b.as<at::Tensor>(), 0, 0);
  if (a.kind() == fs::Value::Kind::dict && a.as<fs::Dict>().size() == b.as<fs::Dict>().size()) {
    for (const auto& [name, item] : a.as<fs::Dict>()) {
      if (auto same = identical(item, b.as<fs::Dict>().at(name)); !same)
        return same << " in " << name;
    }
    return ::testing::AssertionSuccess();
  }
  if (a.kind() == fs::Value::Kind::list) {
    return ::testing::AssertionResult(
        std::ranges::equal(a.as<fs::Value::List>(), b.as<fs::Value::List>(),
                           [](auto& x, auto& y) { return bool(identical(x, y)); }));
  }
  if (a.kind() == fs::Value::Kind::real && a.as<double>() == b.as<double>())
    return ::testing::AssertionSuccess();
  return ::testing::AssertionResult(a.kind() != fs::Value::Kind::real &&
                                    fs::detail::concat(a) == fs::detail::concat(b))
         << a << " against " << b;
}

// The same small problem each time, with dropout, batch norm and shuffling.
struct Training {
  static torch::nn::Sequential make_model() {
    fs::manual_seed(5);
    torch::nn::Sequential model(torch::nn::Linear(3, 4), torch::nn::BatchNorm1d(4),
                                torch::nn::Dropout(0.2), torch::nn::Linear(4, 1));
    model->to(device());
    return model;
  }

  torch::nn::Sequential model = make_model();
  fs::AdamW optimizer{model->parameters(), fs::AdamWOptions(0.01)};
  at::Tensor x = at::randn({16, 3});
  fs::TensorLoader data{x, x.sum(1, true), {.batch_size = 4, .shuffle = true}};
  fs::SupervisedEngine trainer =
      fs::create_supervised_trainer(model, optimizer, torch::nn::MSELoss());

  fs::Dict state() const {
    return {{"model", fs::state_dict(model)}, {"optimizer", fs::state_dict(optimizer, model)}};
  }
};

// A trainer with an evaluator that gives the next of `scores` after each epoch.
struct Scored {
  std::vector<double> scores;
  fs::Engine<> trainer{[] {}};
  fs::Engine<> evaluator{
      [this] { evaluator.state().metrics["score"] = scores.at(trainer.state().epoch - 1); }};

  explicit Scored(std::vector<double> given) : scores(std::move(given)) {
    trainer.on(fs::events::epoch_completed, [this] { evaluator.run({.epoch_length = 1}); });
  }

  int64_t run() { return trainer.run({.max_epochs = std::ssize(scores), .epoch_length = 2}).epoch; }
};

TEST(EarlyStopping, CountsNanAsNoImprovement) {
  Scored run({0.9, NAN, NAN, 1, 1});
  const fs::EarlyStopping stopping(run.trainer, "score",
                                   {.patience = 2, .goal = fs::Goal::maximize});
  stopping.attach(run.evaluator);
  EXPECT_EQ(run.run(), 3);
  EXPECT_EQ(stopping.best_score(), 0.9);

  run.scores = {NAN, 0.1, 0.2, 0.2, 0.2, 1};
  EXPECT_EQ(run.trainer.run({.max_epochs = 6, .epoch_length = 2, .restart = true}).epoch, 5);
  EXPECT_EQ(stopping.best_score(), 0.2);
}

TEST(EarlyStopping, MinimizesByAShareOfTheBest) {
  Scored run({-10, -11.5, -12, -20});
  fs::EarlyStopping(run.trainer, "score",
                    {.patience = 1, .goal = fs::Goal::minimize, .min_delta = 0.1, .relative = true})
      .attach(run.evaluator);
  EXPECT_EQ(run.run(), 3);
}

TEST(EarlyStopping, StaysStoppedWhenResumed) {
  const TemporaryFolder folder;
  for (int process = 0; process < 2; ++process) {
    Scored run({3, 2, 5, 6});
    fs::EarlyStopping(run.trainer, "score", {.patience = 1, .goal = fs::Goal::maximize})
        .attach(run.evaluator);
    fs::save_and_resume(run.trainer, folder.path(), {.quiet = true});
    EXPECT_EQ(run.run(), 2);
  }
}

TEST(GlobalStep, IsTheOtherEnginesCountOfTheEvent) {
  Scored run({1, 1});
  std::vector<int64_t> steps;
  run.evaluator.on(fs::events::completed, [&](fs::EngineBase& self) {
    steps.push_back(fs::global_step_from_engine(run.trainer)(self));
    steps.push_back(
        fs::global_step_from_engine(run.trainer, fs::events::iteration_completed)(self));
  });
  run.run();
  EXPECT_THAT(steps, ElementsAre(1, 2, 2, 4));
}

TEST(EveryHandler, ResumesExactly) {
  const auto train = [](const std::filesystem::path& folder, int64_t stop) {
    Training run;
    const fs::EMAHandler ema(run.model, {0.1, 0.9, 8, fs::EMABuffers::update});
    ema.attach(run.trainer);
    const fs::EpochOutputStore store;
    store.attach(run.trainer);
    const fs::Timer timer;
    timer.attach(run.trainer, {.step = fs::events::iteration_completed});
    const fs::EarlyStopping stopping(run.trainer, "loss", {.patience = 50});
    fs::setup_common_training_handlers(
        run.trainer,
        {.output_path = folder,
         .lr_scheduler = fs::ExponentialScheduler({run.optimizer, fs::Param::weight_decay}, {0.9}),
         .with_pbars = false});
    stopping.attach(run.trainer, fs::events::iteration_completed);
    fs::ReduceLROnPlateauScheduler(
        run.trainer, run.optimizer, "loss",
        {.goal = fs::Goal::maximize, .factor = 0.5, .patience = 2, .cooldown = 2})
        .attach(run.trainer, fs::events::iteration_completed);
    run.trainer.on(fs::events::iteration_completed.once(stop), [&] { run.trainer.terminate(); });
    const fs::Dict metrics = run.trainer.run(run.data, {.max_epochs = 3}).metrics;
    return fs::Dict{{"run", run.state()},
                    {"ema", ema.state_dict()},
                    {"outputs", store.data()},
                    {"steps", timer.step_count()},
                    {"best", *stopping.best_score()},
                    {"counter", stopping.counter()},
                    {"metrics", metrics}};
  };
  const fs::Dict whole = train(TemporaryFolder().path(), 99);
  EXPECT_EQ(whole.get<fs::Value::List>("outputs").size(), 4);
  EXPECT_EQ(whole.get<int64_t>("steps"), 12);
  for (const int64_t stop : {2, 4, 10}) {
    const TemporaryFolder folder;
    EXPECT_EQ(train(folder.path(), stop).get<int64_t>("steps"), stop);
    EXPECT_TRUE(identical(train(folder.path(), 99), whole)) << stop;
  }
}

TEST(TerminateOnNan, NamesTheFirstBadIterationAndSeldomReads) {
  auto engine = fs::make_engine([](fs::EngineBase& self, fs::Nothing& /*batch*/) {
    return std::pair(1.0,
                     at::full({2}, self.state().iteration == 13 ? INFINITY : 0.F).to(device()));
  });
  const fs::TerminateOnNan guard({.check_every = 10});
  guard.attach(engine);
  const int64_t reads = fs::xla_report().transfers_to_host;
  EXPECT_EQ(engine.run({.epoch_length = 100}).iteration, device().is_cpu() ? 13 : 20);
  EXPECT_EQ(guard.failed_iteration(), 13);
  EXPECT_EQ(fs::xla_report().transfers_to_host - reads, device().is_xla() ? 2 : 0);
  EXPECT_EQ(engine.run({.max_epochs = 9, .epoch_length = 7, .restart = true}).iteration,
            device().is_cpu() ? 13 : 14);
}

TEST(TerminateOnNan, LeavesTheLastGoodCheckpoint) {
  const TemporaryFolder folder;
  Training run;
  fs::TerminateOnNan().attach(run.trainer);
  const auto saved = fs::save_and_resume(run.trainer, folder.path(),
                                         {.on = fs::events::iteration_completed, .n_saved = 1});
  run.trainer.on(fs::events::iteration_started.once(6),
                 [&] { run.trainer.state().batch.data.fill_(NAN); });
  EXPECT_LE(run.trainer.run(run.data, {.max_epochs = 9}).iteration, 8);
  EXPECT_EQ(saved.last_checkpoint()->filename(), "checkpoint_5.safetensors");
}

TEST(EMAHandler, FollowsOptimizerStepsWithOneProgram) {
  Training run;
  auto trainer = fs::create_supervised_trainer(run.model, run.optimizer, torch::nn::MSELoss(),
                                               {.gradient_accumulation_steps = 4});
  const at::Tensor random = fs::random_state_dict().get<at::Tensor>("cpu");
  const fs::EMAHandler ema(run.model, {.momentum = 0.1, .momentum_warmup = 0.9, .warmup_iters = 9});
  EXPECT_TRUE(close(fs::random_state_dict().get<at::Tensor>("cpu"), random));
  ema.attach(trainer);
  trainer.run(run.data, {.max_epochs = 2});
  EXPECT_DOUBLE_EQ(ema.momentum(), 0.7);
  EXPECT_FALSE(ema.ema_model()->is_training());
  const fs::XlaReport before = fs::xla_report();
  trainer.run(run.data, {.max_epochs = 5});
  EXPECT_EQ(fs::xla_report().compiles, before.compiles);
  EXPECT_EQ(fs::xla_report().fallbacks, before.fallbacks);
}

TEST(EMAHandler, AveragesSixteenBitWeightsOfAModelThatCannotBeCloned) {
  struct Net : torch::nn::Module {
    at::Tensor weight = register_parameter("weight", at::ones({1}, at::kBFloat16).to(device()));
  };
  const auto model = std::make_shared<Net>();
  EXPECT_THAT(error_of([&] { fs::EMAHandler{model}; }), HasSubstr("give a second instance"));
  EXPECT_THAT(error_of([&] { fs::EMAHandler(model, model, {}); }), HasSubstr("shares 'weight'"));
  const fs::EMAHandler first(model, std::make_shared<Net>(), {.momentum = 0.001});
  const fs::EMAHandler second(model, std::make_shared<Net>(), {.momentum = 0.001});
  model->weight.detach().fill_(2);
  for (int update = 0; update < 100; ++update) {
    first();
    fs::sync(device());
  }
  EXPECT_NEAR(first.ema_model()->weight.item<double>(), 2 - std::pow(0.999, 100), 1.0 / 256);
  second.load_state_dict(first.state_dict());
  EXPECT_TRUE(identical(second.state_dict(), first.state_dict()));
}

TEST(EMAHandler, TakesAScriptModule) {
  torch::jit::Module model("Net");
  model.register_attribute("training", c10::BoolType::get(), true);
  model.register_parameter("weight", at::zeros({1}, device()), /*is_buffer=*/false);
  const fs::EMAHandler ema(model, {.momentum = 0.25});
  model.attr("weight").toTensor().fill_(4);
  ema();
  EXPECT_EQ(ema.ema_model().attr("weight").toTensor().item<double>(), 1);
}

TEST(LRFinder, LeavesNoTraceOnTheTrainingThatFollows) {
  for (const int64_t before : {0, 1}) {
    const auto train = [&](int sweeps) {
      Training run;
      if (before > 0) run.trainer.run(run.data, {.max_epochs = before});
      fs::FastaiLRFinder finder({.num_iter = 10, .end_lr = 1000});
      if (sweeps > 0) {
        finder.run(run.trainer, run.optimizer, run.data);
        auto failing =
            fs::create_supervised_trainer(run.model, run.optimizer, torch::nn::MSELoss());
        failing.on(fs::events::iteration_completed.once(2),
                   [] { throw std::runtime_error("broken"); });
        EXPECT_THAT(error_of([&] { finder.run(failing, run.optimizer, run.data); }),
                    HasSubstr("broken"));
      }
      EXPECT_EQ(run.trainer.run(run.data, {.max_epochs = 2}).iteration, 8);
      return run.state();
    };
    const fs::Dict plain = train(0);
    EXPECT_TRUE(identical(train(1), plain)) << before;
  }
}

// With a loss of w^2 / 2, a step multiplies w by 1 - rate.
TEST(LRFinder, SuggestsTheRateOfTheSteepestFall) {
  const at::Tensor weight = at::ones({1}, device()).requires_grad_();
  torch::optim::SGD optimizer({weight}, 1.0 / 32);
  auto trainer = fs::make_engine<int>([&] {
    optimizer.zero_grad();
    const at::Tensor loss = weight.square().sum() / 2;
    loss.backward();
    optimizer.step();
    return loss.detach();
  });
  fs::FastaiLRFinder finder({.num_iter = 7, .end_lr = 1.0 / 32 * 729, .smooth_f = 0});
  EXPECT_THAT(error_of([&] { finder.lr_suggestion(); }), HasSubstr("call run first"));
  finder.run(trainer, optimizer, std::vector{0});
  ASSERT_EQ(finder.get_results().size(), 7);
  double w = 1;
  double rate = 1.0 / 32;
  for (const auto& point : finder.get_results()) {
    EXPECT_NEAR(point.lrs[0], rate, 1e-12);
    EXPECT_NEAR(point.loss, w * w / 2, 1e-5);
    w *= 1 - std::exchange(rate, rate * 3);
  }
  EXPECT_EQ(weight.item<double>(), 1);
  EXPECT_FALSE(weight.grad().defined());
  // The losses begin 0.5, 0.469, 0.385, 0.199, 0.005: the fall around the fourth is the largest.
  finder.apply_suggested_lr(optimizer);
  EXPECT_NEAR(optimizer.param_groups()[0].options().get_lr(), 27.0 / 32, 1e-12);
}

TEST(Timing, ALimitEndsTheRunAndATimerCountsOnlyWhileItRuns) {
  fs::Engine<> engine([] { std::this_thread::sleep_for(2ms); });
  const fs::Timer timer(/*average=*/true);
  timer.attach(engine, {.pause = fs::events::iteration_completed,
                        .resume = fs::events::iteration_started,
                        .step = fs::events::iteration_completed});
  fs::TimeLimit(20ms).attach(engine);
  const int64_t iterations = engine.run({.epoch_length = 1000}).iteration;
  EXPECT_LE(iterations, 10);
  EXPECT_EQ(timer.step_count(), iterations);
  const double paused = timer.value();
  EXPECT_GE(paused, 0.002);
  std::this_thread::sleep_for(1ms);
  EXPECT_EQ(timer.value(), paused);
  EXPECT_THAT(error_of([] { fs::TimeLimit(0s); }), HasSubstr("expected a limit above 0"));
}

TEST(TimeProfilers, GiveEachPartItsOwnTime) {
  fs::Engine<int> engine(
      [](fs::Engine<int>& self, int /*batch*/) { self.fire(fs::events::optimizer_stepped); });
  engine.on(fs::events::optimizer_stepped, [] { std::this_thread::sleep_for(3ms); },
            {.name = "slow, \"very\""});
  engine.on(fs::events::optimizer_stepped, [] {});
  const fs::BasicTimeProfiler basic;
  const fs::HandlersTimeProfiler detailed;
  basic.attach(engine);
  detailed.attach(engine);
  engine.run(std::vector{1, 2, 3});
  const double seconds = engine.run(std::vector{1, 2, 3}).times.run;

  const auto row = [](const auto& profiler, const std::string& name) {
    const auto rows = profiler.get_results();
    return rows.at(std::ranges::find(rows, name, &fs::ProfiledTime::name) - rows.begin());
  };
  EXPECT_EQ(row(basic, "data").count, 3);
  EXPECT_EQ(row(basic, "handlers").count, 6);
  const fs::ProfiledTime slow = row(detailed, "slow, \"very\"");
  EXPECT_EQ(slow.event, "optimizer_stepped");
  EXPECT_GE(slow.min, 0.003);
  EXPECT_LE(slow.deviation, slow.max - slow.min);
  EXPECT_LE(slow.total + row(detailed, "step").total, seconds);

  std::ostringstream table;
  basic.print_results(table);
  EXPECT_THAT(table.str(), ::testing::ContainsRegex("optimizer_stepped: handlers +6 "));
  const TemporaryFolder folder;
  detailed.write_results(folder / "times.csv");
  std::ostringstream csv;
  csv << std::ifstream(folder / "times.csv").rdbuf();
  EXPECT_THAT(csv.str(), HasSubstr("\n\"slow, \"\"very\"\"\",\"optimizer_stepped\",3,"));
}

TEST(TimeProfilers, WriteNamesThatASpreadsheetTakesForText) {
  fs::Engine<> engine([] {});
  engine.on(fs::events::started, [] {}, {.name = "=1+1\x1b"});
  const fs::HandlersTimeProfiler profiler;
  profiler.attach(engine);
  engine.run({.epoch_length = 1});
  const TemporaryFolder folder;
  profiler.write_results(folder / "times.csv");
  std::ostringstream csv;
  csv << std::ifstream(folder / "times.csv").rdbuf();
  EXPECT_THAT(csv.str(), HasSubstr("\n\"'=1+1?\","));
}

TEST(ToOnehot, PutsTheClassesSecond) {
  const at::Tensor labels = at::randint(4, {3, 5}, at::kLong);
  EXPECT_TRUE(close(fs::to_onehot(labels.to(device()), 4),
                    at::one_hot(labels, 4).movedim(-1, 1).to(at::kByte)));
  EXPECT_THAT(error_of([&] { fs::to_onehot(at::tensor({4}), 4); }),
              HasSubstr("from 0 to 3, got 4"));
  if (device().is_cuda()) return;  // Its assertion would spoil the process.
  for (const int label : {4, -1}) {
    EXPECT_THAT(error_of([&] { fs::to_onehot(at::tensor({label}).to(device()), 4).cpu(); }),
                HasSubstr("expected"));
  }
}

}  // namespace
