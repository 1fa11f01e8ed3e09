// The manual's loop of rollouts, each followed by more epochs, stopped at every point and resumed.

#include "tests/checkpoint/helpers.h"
#include "tests/handlers/helpers.h"
#include "tests/logging/csv.h"

namespace {

using namespace fs::testing;
using ::testing::HasSubstr;
using Path = std::filesystem::path;
namespace events = fs::events;
namespace nn = torch::nn;

constexpr int64_t kRounds = 3;
constexpr int64_t kEpochs = 2 * kRounds;
constexpr int64_t kIterations = 2 * kEpochs;

nn::Sequential make_policy(uint64_t seed) {
  fs::manual_seed(seed);
  nn::Sequential model(nn::Linear(3, 4), nn::Tanh(), nn::Linear(4, 1));
  model->to(device());
  return model;
}

// The games depend on the weights and on the default generator.
void play(nn::Sequential& model, const at::Tensor& boards, const at::Tensor& results) {
  const torch::NoGradGuard no_grad;
  boards.normal_();
  results.copy_(model->forward(boards.to(device())).cpu() + boards.sum(1, true));
}

fs::TensorLoader loader_of(const at::Tensor& boards, const at::Tensor& results,
                           std::optional<uint64_t> seed) {
  return {boards, results, {.batch_size = 2, .shuffle = true, .seed = seed}};
}

struct SelfPlay {
  explicit SelfPlay(const Path& folder, uint64_t seed = 1)
      : folder(folder), model(make_policy(seed)) {
    fs::ExponentialScheduler(optimizer, {.gamma = 0.9}).attach(trainer);
    fs::MeanAbsoluteError().attach(trainer, "error");
    fs::Logger(trainer, {.folder = folder})
        .attach(trainer, {.every = 1, .also = {fs::OptimizerParamsHandler(optimizer)}});
    trainer.on(events::terminate, [this] { is_stopped = true; });
  }

  void run() {
    const fs::ResumeHandle saved =
        fs::save_and_resume(trainer, folder / "checkpoints",
                            {.objects = {{"boards", boards}, {"results", results}}, .quiet = true});
    saved.load();
    while (!is_stopped && (trainer.has_unfinished_run() || trainer.state().epoch < kEpochs)) {
      if (!trainer.has_unfinished_run()) play(model, boards, results);
      trainer.run(loader_of(boards, results, order), {.more_epochs = 2});
    }
  }

  Path folder;
  nn::Sequential model;
  fs::SGD optimizer{model->parameters(), fs::SGDOptions(0.05).momentum(0.5)};
  fs::SupervisedEngine trainer = fs::create_supervised_trainer(model, optimizer, nn::MSELoss());
  at::Tensor boards = torch::zeros({4, 3});
  at::Tensor results = torch::zeros({4, 1});
  std::optional<uint64_t> order;
  bool is_stopped = false;
};

TEST(SelfPlay, EqualsAPlainLoopAndHasOneHistory) {
  const TemporaryFolder folder;
  SelfPlay program(folder.path());
  program.order = 5;
  program.run();

  nn::Sequential model = make_policy(1);
  torch::optim::SGD optimizer(model->parameters(), torch::optim::SGDOptions(0.05).momentum(0.5));
  const at::Tensor boards = torch::zeros({4, 3});
  const at::Tensor results = torch::zeros({4, 1});
  fs::TensorLoader rows = loader_of(torch::arange(4), torch::arange(4), 5);
  std::vector<double> losses;
  for (int64_t epoch = 0; epoch < kEpochs; ++epoch) {
    if (epoch % 2 == 0) play(model, boards, results);
    for (const auto& batch : rows) {
      optimizer.param_groups()[0].options().set_lr(0.05 * std::pow(0.9, losses.size()));
      optimizer.zero_grad();
      const at::Tensor loss =
          torch::mse_loss(model->forward(boards.index_select(0, batch.data).to(device())),
                          results.index_select(0, batch.data).to(device()));
      loss.backward();
      optimizer.step();
      losses.push_back(loss.item<double>());
    }
  }
  EXPECT_TRUE(close(numbers_of(program.model), numbers_of(model), 1e-3, 1e-4));

  const Points logged = series_in(folder / "metrics.csv")["loss"];
  ASSERT_EQ(logged.size(), kIterations);
  for (int64_t i = 0; i < kIterations; ++i) {
    EXPECT_EQ(logged[i].first, i + 1);
    EXPECT_NEAR(logged[i].second, losses[i], 1e-2);
  }
  EXPECT_EQ(count_files(folder.path(), ".old"), 0);
}

struct StoppedSelfPlay : ::testing::Test {
  StoppedSelfPlay() {
    SelfPlay unbroken(folder / "unbroken");
    unbroken.run();
    weights = numbers_of(unbroken.model);
  }

  // Stops a run at each firing of these events in turn, and resumes it in a new program.
  void expect_unbroken_result(const std::function<void(SelfPlay&, const fs::EventSet&)>& stop) {
    const std::pair<fs::Event, int64_t> places[] = {{events::iteration_completed, kIterations},
                                                    {events::epoch_started, kEpochs},
                                                    {events::epoch_completed, kEpochs},
                                                    {events::started, kRounds},
                                                    {events::completed, kRounds}};
    for (const auto& [event, firings] : places) {
      for (int64_t firing = 1; firing <= firings; ++firing) {
        const std::string place = c10::str(event.name(), ' ', firing);
        SCOPED_TRACE(place);
        {
          SelfPlay stopped(folder / place);
          stop(stopped,
               event.when([left = firing](const auto&, int64_t) mutable { return --left == 0; }));
        }
        // With no checkpoint, only the seed makes it the same run.
        const bool is_saved = !files_in(folder / place / "checkpoints").empty();
        SelfPlay resumed(folder / place, is_saved ? 2 : 1);
        resumed.run();
        EXPECT_EQ(resumed.trainer.state().iteration, kIterations);
        EXPECT_TRUE(numbers_of(resumed.model).equal(weights));
        EXPECT_EQ(series_in(folder / place / "metrics.csv"),
                  series_in(folder / "unbroken/metrics.csv"));
        if (is_saved) {
          EXPECT_EQ(count_files(folder / place, ".old"), 0);
        }
        EXPECT_EQ(files_in(folder / place / "checkpoints").back(),
                  files_in(folder / "unbroken/checkpoints").back());
      }
    }
  }

  TemporaryFolder folder;
  at::Tensor weights;
};

TEST_F(StoppedSelfPlay, ByTerminateEndsAsTheUnbrokenRun) {
  expect_unbroken_result([](SelfPlay& program, const fs::EventSet& at) {
    program.trainer.on(at, [&] {
      program.is_stopped = true;
      program.trainer.terminate();
    });
    program.run();
  });
}

// An error saves nothing, so the logs are ahead of the checkpoint, as after a kill.
TEST_F(StoppedSelfPlay, ByACrashEndsAsTheUnbrokenRun) {
  expect_unbroken_result([](SelfPlay& program, const fs::EventSet& at) {
    program.trainer.on(at, [] { throw std::runtime_error("crash"); });
    EXPECT_THAT(error_of([&] { program.run(); }), HasSubstr("crash"));
  });
}

TEST(SelfPlay, SkipsNoRolloutAfterARestartWithNoCallOfLoad) {
  const TemporaryFolder folder;
  std::vector<int> seen;
  const auto program = [&](const std::vector<std::vector<int>>& rollouts) {
    auto trainer = fs::make_engine<int>([&](fs::EngineBase& self, int batch) {
      seen.push_back(batch);
      return self.state().iteration;
    });
    fs::Logger(trainer, {.folder = folder.path()}).attach(trainer, {.every = 1});
    fs::save_and_resume(trainer, folder / "checkpoints", {.quiet = true});
    for (const auto& rollout : rollouts) trainer.run(rollout, {.more_epochs = 1});
  };
  program({{1, 2}, {3, 4}});
  program({{5, 6}, {7}});
  program({{8, 9, 10}});
  EXPECT_THAT(seen, ::testing::ElementsAre(1, 2, 3, 4, 5, 6, 7, 8, 9, 10));
  EXPECT_EQ(series_in(folder / "metrics.csv")["output"], counted_to(10));
  EXPECT_EQ(count_files(folder.path(), ".old"), 0);
}

}  // namespace
