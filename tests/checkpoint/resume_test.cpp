#include "firesteel/handlers/checkpoint/resume.h"

#include <csignal>

#include "firesteel/checkpoint/modules/weights.h"
#include "firesteel/data/data_loader.h"
#include "firesteel/data/tensor_loader.h"
#include "firesteel/handlers/checkpoint/stop_on_signal.h"
#include "firesteel/handlers/lr_finder.h"
#include "firesteel/handlers/schedulers/decay.h"
#include "firesteel/metrics/loss.h"
#include "firesteel/optim/fused.h"
#include "firesteel/train/trainer.h"
#include "tests/checkpoint/helpers.h"

namespace {

using fs::testing::close;
using fs::testing::error_of;
using fs::testing::files_in;
using fs::testing::numbers_of;
using fs::testing::stderr_of;
using fs::testing::TemporaryFolder;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Path = std::filesystem::path;
using Examples = std::vector<torch::data::Example<>>;

void stop_after(fs::EngineBase& engine, int64_t iteration) {
  engine.on(fs::events::iteration_completed.once(iteration),
            [](fs::EngineBase& self) { self.terminate(); });
}

// The batches that one life of a program sees.
std::vector<int> batches_seen(const Path& folder, int size, int64_t epochs, int64_t stop = 1000) {
  std::vector<int> data(size);
  std::iota(data.begin(), data.end(), 0);
  std::vector<int> seen;
  fs::Engine<int> engine([&](int batch) { seen.push_back(batch); });
  fs::save_and_resume(engine, folder, {.objects = {{"unused", torch::ones({1})}}, .quiet = true});
  stop_after(engine, stop);
  engine.run(data, {.max_epochs = epochs});
  return seen;
}

TEST(Resume, GoesOnInsideAnEpoch) {
  const TemporaryFolder folder;
  EXPECT_THAT(batches_seen(folder.path(), 5, 1, 2), ElementsAre(0, 1));
  EXPECT_THAT(batches_seen(folder.path(), 5, 1), ElementsAre(2, 3, 4));
}

TEST(Resume, ATerminatedRunEndsWhereItWouldHaveAndAFinishedOneTakesMoreEpochs) {
  const TemporaryFolder folder;
  EXPECT_EQ(batches_seen(folder.path(), 100, 2, 50).size(), 50U);
  EXPECT_EQ(batches_seen(folder.path(), 100, 2).size(), 150U);
  EXPECT_EQ(batches_seen(folder.path(), 100, 2).size(), 0U);
  EXPECT_EQ(batches_seen(folder.path(), 100, 4).size(), 200U);
  EXPECT_THAT(files_in(folder.path()),
              ElementsAre("checkpoint_300.safetensors", "checkpoint_400.safetensors"));
}

// The batches of two epochs of 5, in a program that is stopped after each of `stops` iterations.
std::vector<int64_t> batches_over_lives(const auto& make_data, const std::vector<int64_t>& stops) {
  const TemporaryFolder folder;
  std::vector<int64_t> seen;
  for (const int64_t stop : stops) {
    torch::manual_seed(seen.size());
    fs::Engine<at::Tensor> engine([&](const at::Tensor& batch) {
      seen.push_back(batch.item<int64_t>() * 100 + torch::randint(100, {}).item<int64_t>());
    });
    fs::save_and_resume(engine, folder.path(),
                        {.objects = {{"unused", torch::ones({1})}}, .quiet = true});
    stop_after(engine, stop);
    engine.run(make_data(), {.max_epochs = 2, .epoch_length = 5});
  }
  return seen;
}

struct CountingSource {
  at::Tensor operator()() { return ++*calls, torch::tensor(next++); }
  fs::Dict state_dict() const { return {{"next", next}}; }
  void load_state_dict(const fs::Dict& state) { next = state.get<int>("next"); }

  int* calls;
  int next = 0;
};

TEST(Resume, OtherSourcesGoOnByTheirOwnStateOrBySkipping) {
  int calls = 0;
  const auto stateful = [&] { return CountingSource{&calls}; };
  const auto function = [] { return [next = 0]() mutable { return torch::tensor(next++); }; };
  const auto shuffled = [] {
    const auto first = [](std::vector<torch::data::TensorExample> batch) { return batch[0].data; };
    using Collate =
        torch::data::transforms::BatchLambda<std::vector<torch::data::TensorExample>, at::Tensor>;
    return torch::data::make_data_loader(
        torch::data::datasets::TensorDataset(torch::arange(5)).map(Collate(first)));
  };
  EXPECT_EQ(batches_over_lives(stateful, {2, 5, 7, 10}), batches_over_lives(stateful, {10}));
  EXPECT_EQ(calls, 20);
  EXPECT_EQ(batches_over_lives(function, {2, 5, 7, 10}), batches_over_lives(function, {10}));
  EXPECT_EQ(batches_over_lives(shuffled, {2, 5, 7, 10}), batches_over_lives(shuffled, {10}));
}

// One weight at 0, which no module owns, SGD at rate 1, and a sample g has the gradient g.
struct OneWeight {
  explicit OneWeight(const Path& folder, const fs::TrainerOptions<>& options = {})
      : trainer(fs::create_supervised_trainer(
            [this](const at::Tensor& x) { return x * weight; }, optimizer,
            [](const at::Tensor& y_pred, const at::Tensor& /*y*/) { return y_pred.mean(); },
            options)),
        resume(fs::save_and_resume(
            trainer, folder,
            {.on = fs::events::iteration_completed, .n_saved = 1, .quiet = true})) {}

  float run(const std::vector<float>& gradients, int64_t stop = 1000) {
    Examples data;
    for (const float g : gradients) data.emplace_back(torch::full({1}, g), torch::zeros({1}));
    stop_after(trainer, stop);
    trainer.run(data);
    return weight.item<float>();
  }

  at::Tensor weight = torch::zeros({}, fs::testing::device()).requires_grad_();
  torch::optim::SGD optimizer{std::vector{weight}, 1};
  fs::SupervisedEngine trainer;
  fs::ResumeHandle resume;
};

TEST(Resume, KeepsTheGradientsOfAnOpenWindow) {
  const TemporaryFolder folder;
  EXPECT_EQ(OneWeight(folder.path(), {.gradient_accumulation_steps = 2}).run({1, 3}, 1), 0);
  EXPECT_EQ(OneWeight(folder.path(), {.gradient_accumulation_steps = 2}).run({1, 3}), -2);
}

TEST(Resume, KeepsTheScalersProgress) {
  const TemporaryFolder folder;
  for (const int stop : {1, 2}) {
    const auto scaler = std::make_shared<fs::GradScaler>(
        fs::GradScalerOptions{.init_scale = 1024, .growth_interval = 2});
    EXPECT_EQ(OneWeight(folder.path(), {.amp_mode = fs::AmpMode::fp16, .scaler = scaler})
                  .run({1, 1}, stop),
              -stop);
    EXPECT_EQ(scaler->get_scale(), 1024 * stop);
  }
}

TEST(Resume, ADivergedStateNeverReplacesTheLastGoodCheckpoint) {
  for (const auto& [bad, steps] : {std::pair{NAN, 1}, {INFINITY, 1}, {NAN, 5}}) {
    const TemporaryFolder folder;
    OneWeight diverging(folder.path(), {.gradient_accumulation_steps = steps});
    EXPECT_THAT(
        error_of([&, bad = bad] { diverging.run({1, 1, bad, 1}); }),
        AllOf(HasSubstr("checkpoint_2.safetensors is kept"), HasSubstr("is NaN or infinite")));
    EXPECT_EQ(diverging.resume.last_checkpoint()->filename(), "checkpoint_2.safetensors");
    EXPECT_THAT(files_in(folder.path()), ElementsAre("checkpoint_2.safetensors"));
  }
}

TEST(Resume, AnOverflowThatTheScalerWillSkipIsSaved) {
  const TemporaryFolder folder;
  OneWeight(folder.path(),
            {.amp_mode = fs::AmpMode::fp16, .scaler = true, .gradient_accumulation_steps = 2})
      .run({INFINITY, 1}, 1);
  EXPECT_THAT(files_in(folder.path()), ElementsAre("checkpoint_1.safetensors"));
}

struct Recipe {
  c10::Device device = fs::testing::device();
  uint64_t seed = 0;
  int64_t width = 8;
  int64_t batch_size = 4;
  int64_t samples = 20;
  double dropout = 0.3;
};

// Ten iterations with shuffling, augmentation, dropout, batch norm, accumulation, a schedule, a
// metric, and a layer that is frozen on the way.
struct FullRun {
  explicit FullRun(const Path& folder, const Recipe& recipe = {})
      : model(make_model(recipe)),
        optimizer(model->parameters(), 0.1),
        trainer(fs::create_supervised_trainer(model, optimizer, torch::nn::MSELoss(),
                                              {.gradient_accumulation_steps = 3})),
        data(recipe.samples, sample,
             {.batch_size = recipe.batch_size, .shuffle = true, .workers = 2}),
        resume(fs::save_and_resume(trainer, folder, {.quiet = true})) {
    fs::WarmupCosineScheduler(optimizer, {.total_steps = 4, .warmup_steps = 1}).attach(trainer);
    fs::Loss(torch::nn::MSELoss()).attach(trainer, "loss");
    trainer.on(fs::events::started | fs::events::completed, [] { torch::rand({1}); });
    trainer.on(fs::events::epoch_completed.once(1), [this] {
      model[1]->eval();
      model[1]->parameters()[0].requires_grad_(false);
    });
  }

  static torch::nn::Sequential make_model(const Recipe& recipe) {
    torch::manual_seed(recipe.seed);
    torch::nn::Sequential model(
        torch::nn::Linear(torch::nn::LinearOptions(2, recipe.width).bias(false)),
        torch::nn::BatchNorm1d(recipe.width), torch::nn::Tanh(), torch::nn::Dropout(recipe.dropout),
        torch::nn::Linear(recipe.width, 1));
    model->to(recipe.device);
    return model;
  }

  static torch::data::Example<> sample(int64_t index, fs::Random& random) {
    return {torch::randn({2}, random.generator()) + index, torch::full({1}, index * 0.1)};
  }

  // The weights and the last epoch's loss.
  at::Tensor run(int64_t stop = 1000) {
    stop_after(trainer, stop);
    const auto& metrics = trainer.run(data, {.max_epochs = 2}).metrics;
    const double loss = metrics.contains("loss") ? metrics.get<double>("loss") : 0;
    return torch::cat({numbers_of(model), torch::full({1}, loss, torch::kDouble)});
  }

  torch::nn::Sequential model;
  fs::AdamW optimizer;
  fs::SupervisedEngine trainer;
  fs::DataLoader<torch::data::Example<>> data;
  fs::ResumeHandle resume;
};

TEST(Resume, IsBitForBitFromEveryIteration) {
  const TemporaryFolder folder;
  const auto unbroken = FullRun(folder / "unbroken").run();
  for (int64_t stop = 1; stop <= 10; ++stop) {
    FullRun(folder / std::to_string(stop)).run(stop);
    FullRun resumed(folder / std::to_string(stop), {.seed = 99});
    EXPECT_TRUE(resumed.run().equal(unbroken)) << "stopped after " << stop;
    EXPECT_EQ(resumed.resume.resumed_from_iteration(), stop);
  }
}

TEST(Resume, IsBitForBitInANewProcess) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  // The child runs this test again from its top, and has to use the parent's folder.
  std::optional<TemporaryFolder> own;
  if (std::getenv("RESUME_TEST_FOLDER") == nullptr)
    setenv("RESUME_TEST_FOLDER", own.emplace().path().c_str(), 1);
  const Path folder = std::getenv("RESUME_TEST_FOLDER");
  EXPECT_EXIT((FullRun(folder / "broken").run(4), std::raise(SIGKILL)),
              testing::KilledBySignal(SIGKILL), "");
  unsetenv("RESUME_TEST_FOLDER");
  const auto unbroken = FullRun(folder / "unbroken").run();
  EXPECT_TRUE(FullRun(folder / "broken", {.seed = 99}).run().equal(unbroken));
}

TEST(Resume, MovesBetweenTheCpuAndTheDevice) {
  if (fs::testing::device().is_cpu()) GTEST_SKIP() << "it takes two devices";
  const TemporaryFolder folder;
  const auto unbroken = FullRun(folder / "unbroken", {.device = at::kCPU, .dropout = 0}).run();
  FullRun(folder / "moved", {.dropout = 0}).run(4);
  FullRun(folder / "moved", {.device = at::kCPU, .seed = 1, .dropout = 0}).run(7);
  EXPECT_TRUE(
      close(FullRun(folder / "moved", {.seed = 2, .dropout = 0}).run(), unbroken, 1e-3, 1e-3));
}

TEST(Resume, NamesWhatDiffersAndLeavesTheCheckpoint) {
  const TemporaryFolder folder;
  FullRun(folder.path()).run(4);
  const auto refusal = [&](const Recipe& recipe) {
    return error_of([&] { FullRun(folder.path(), recipe).run(); });
  };
  EXPECT_THAT(refusal({.width = 9}),
              AllOf(HasSubstr("checkpoint_4.safetensors"),
                    HasSubstr("'0.weight' (expected Float [9, 2], got Float [8, 2])")));
  EXPECT_THAT(refusal({.batch_size = 2}),
              HasSubstr("the batch size was 4 in the saved run and is 2"));
  EXPECT_THAT(refusal({.samples = 19}), HasSubstr("length was 20 in the saved run and is 19"));
  EXPECT_THAT(refusal({.samples = 40}), HasSubstr("length was 20 in the saved run and is 40"));
  EXPECT_THAT(files_in(folder.path()), ElementsAre("checkpoint_4.safetensors"));
  EXPECT_EQ(fs::load_weights(folder / "checkpoint_4.safetensors").size(), 8U);
}

TEST(Resume, ASweepOfLearningRatesNeitherResumesNorSaves) {
  const TemporaryFolder folder;
  OneWeight(folder.path()).run({1, 2, 4}, 1);
  OneWeight swept(folder.path());
  const Examples data{{torch::ones({1}), torch::zeros({1})}};
  stderr_of([&] { fs::FastaiLRFinder({.num_iter = 2}).run(swept.trainer, swept.optimizer, data); });
  EXPECT_THAT(files_in(folder.path()), ElementsAre("checkpoint_1.safetensors"));
  EXPECT_EQ(swept.run({1, 2, 4}), -7);
  EXPECT_EQ(swept.resume.resumed_from_iteration(), 1);
}

TEST(StopOnSignal, FinishesTheIterationSavesAndStops) {
  const TemporaryFolder folder;
  const auto unbroken = FullRun(folder / "unbroken").run();
  for (const int number : {SIGTERM, SIGINT}) {
    const auto earlier = std::signal(number, SIG_IGN);
    FullRun stopped(folder / std::to_string(number));
    const auto stop = fs::stop_on_signal(stopped.trainer);
    stopped.trainer.on(fs::events::iteration_started.once(7), [number] { std::raise(number); });
    stopped.run();
    EXPECT_EQ(stop.signal(), number);
    EXPECT_EQ(std::signal(number, earlier), SIG_IGN) << "the process has its own handler back";
    FullRun resumed(folder / std::to_string(number));
    EXPECT_TRUE(resumed.run().equal(unbroken));
    EXPECT_EQ(resumed.resume.resumed_from_iteration(), 7);
  }
}

TEST(StopOnSignal, ASecondInterruptEndsTheProcess) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  fs::Engine<> engine([] {
    std::raise(SIGINT);
    std::fputs("still running", stderr);
    std::raise(SIGINT);
  });
  fs::stop_on_signal(engine);
  EXPECT_EXIT(engine.run({.epoch_length = 1}), testing::KilledBySignal(SIGINT), "still running");
}

// The file was saved by Firesteel 0.1 after 4 iterations, and must never be written again. The
// expected weights are PyTorch's for the whole run.
TEST(Resume, OpensACheckpointOfFormat1) {
  const TemporaryFolder folder;
  std::filesystem::copy(fs::testing::source_path("tests/checkpoint/format1"), folder.path());
  torch::nn::Linear model(1, 1);
  model->to(fs::testing::device());
  torch::optim::SGD optimizer(model->parameters(), 5);
  auto trainer = fs::create_supervised_trainer(model, optimizer, torch::nn::MSELoss(),
                                               {.gradient_accumulation_steps = 3});
  fs::Dict own;
  const fs::AnyStateful functions{[&] { return own; }, [&](const fs::Dict& saved) { own = saved; }};
  const auto resume =
      fs::save_and_resume(trainer, folder.path(), {.objects = {{"own", functions}}, .quiet = true});
  trainer.run(fs::TensorLoader(torch::tensor({0.1, 0.3, 0.7, 0.9, 1.3}).unsqueeze(1),
                               torch::tensor({0.3, 0.5, 0.9, 1.3, 0.3}).unsqueeze(1)));
  EXPECT_EQ(resume.resumed_from_iteration(), 4);
  EXPECT_TRUE(close(numbers_of(model), torch::tensor({0.171567, 0.238787}, torch::kDouble)));
  EXPECT_EQ(fs::detail::concat(own), "{$text: é, real: -inf, list: [true, 7, null], half: 1.5}");
}

}  // namespace
