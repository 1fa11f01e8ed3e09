// Checkpoints and logs.

#include "tests/distributed/helpers.h"

namespace {

using namespace fs::testing;
using ::testing::ElementsAre;
namespace nn = torch::nn;

struct JobOptions {
  bool dropout = false;
  bool sharded = false;
};

/// Two epochs of five shuffled batches, in windows of two.
struct Job {
  explicit Job(const JobOptions& options = {})
      : model(perceptron(0)),
        optimizer(dist::auto_optim(fs::AdamW(model->parameters(), 0.01),
                                   {.shard_state = options.sharded})),
        trainer(fs::create_supervised_trainer(model, optimizer, nn::MSELoss(),
                                              {.gradient_accumulation_steps = 2})) {
    if (options.dropout) model->push_back(nn::Dropout(0.3));
    fs::MeanAbsoluteError().attach(trainer, "error");
    fs::RunningAverage().attach(trainer, "loss");
  }

  void run() {
    trainer.run(fs::TensorLoader(data.x, data.y, {.batch_size = 9, .shuffle = true, .seed = 1}),
                {.max_epochs = 2});
  }

  /// Returns the iteration from which it went on.
  int64_t run_in(const std::filesystem::path& folder, std::optional<int64_t> stop_at = {}) {
    const auto resume = fs::save_and_resume(trainer, folder, {.quiet = true});
    if (stop_at)
      trainer.on(fs::events::iteration_completed.once(*stop_at), [&] { trainer.terminate(); });
    run();
    return resume.resumed_from_iteration();
  }

  double metric(const std::string& name) const { return trainer.state().metrics.get<double>(name); }

  Regression data{37};
  nn::Sequential model;
  dist::ParallelOptimizer<fs::AdamW> optimizer;
  fs::SupervisedEngine trainer;
};

TEST(Resume, IsExactOnTheSameRanks) {
  for (const bool sharded : {false, true}) {
    const JobOptions options{.dropout = true, .sharded = sharded};
    Job unbroken(options);
    unbroken.run();
    // In an open window, between two, and after a batch for which most ranks stood in.
    for (const int64_t stop : {8, 2, 5}) {
      SCOPED_TRACE(c10::str("sharded ", sharded, ", stopped at ", stop));
      const SharedFolder folder;
      Job(options).run_in(folder.path(), stop);
      Job resumed(options);
      EXPECT_EQ(resumed.run_in(folder.path()), stop);
      EXPECT_TRUE(numbers_of(resumed.model).equal(numbers_of(unbroken.model)));
      EXPECT_EQ(resumed.metric("error"), unbroken.metric("error"));
      EXPECT_EQ(resumed.metric("loss"), unbroken.metric("loss"));
    }
  }
}

// Iteration 8 is in an open window, and in the epoch whose metric is compared.
TEST(Resume, LosesNoSampleOnMoreOrFewerRanks) {
  Job unbroken;
  unbroken.run();
  const auto expect_end = [&](const std::filesystem::path& folder, const JobOptions& options) {
    Job resumed(options);
    EXPECT_EQ(resumed.run_in(folder), 8);
    EXPECT_TRUE(close(numbers_of(resumed.model), numbers_of(unbroken.model), 0, 1e-5));
    EXPECT_NEAR(resumed.metric("error"), unbroken.metric("error"), 1e-5);
  };
  const SharedFolder from_all;
  Job({.sharded = true}).run_in(from_all.path(), 8);
  dist::one_rank_only([&] { expect_end(from_all.path(), {}); })();

  const SharedFolder from_one;
  dist::one_rank_only([&] { Job().run_in(from_one.path(), 8); })();
  expect_end(from_one.path(), {.sharded = true});
}

TEST(Checkpoint, IsWholeFromEveryRankOrFromOne) {
  for (const bool on_every_rank : {true, false}) {
    const SharedFolder folder;
    Job job({.sharded = on_every_rank});
    const fs::ModelCheckpoint checkpoint({{"trainer", job.trainer}}, folder.path());
    if (on_every_rank) {
      job.trainer.on(fs::events::epoch_completed, checkpoint);
    } else {
      job.trainer.on(fs::events::epoch_completed, dist::one_rank_only(checkpoint));
    }
    job.run();
    dist::barrier();
    EXPECT_THAT(files_in(folder.path()), ElementsAre("trainer_10.safetensors"));

    Job loaded;
    fs::Checkpoint::load_objects({{"trainer", loaded.trainer}},
                                 checkpoint.last_checkpoint().value());
    EXPECT_TRUE(numbers_of(loaded.model).equal(numbers_of(job.model)));
    EXPECT_EQ(loaded.optimizer.state().size(), 6);
  }
}

TEST(Checkpoint, OfAnEngineInMidEpochNeedsEveryRank) {
  const SharedFolder folder;
  Job job;
  const fs::ModelCheckpoint checkpoint({{"trainer", job.trainer}}, folder.path());
  std::string error;
  auto save = dist::one_rank_only([&] { error = error_of([&] { checkpoint.save(0); }); });
  job.trainer.on(fs::events::iteration_completed.once(3), [&] {
    save();
    job.trainer.terminate();
  });
  job.run();
  if (rank() == 0) {
    EXPECT_THAT(error, ::testing::HasSubstr("attach the checkpoint on every rank"));
  }

  // Once the run has ended, the model is saved even so.
  save();
  checkpoint.wait();
  dist::barrier();
  Job loaded;
  const std::filesystem::path path = checkpoint.last_checkpoint().value();
  EXPECT_THAT(error_of([&] { fs::Checkpoint::load_objects({{"trainer", loaded.trainer}}, path); }),
              ::testing::HasSubstr("one rank saved this engine alone"));
  fs::Checkpoint::load_objects({{"model", loaded.model}}, path);
  EXPECT_TRUE(numbers_of(loaded.model).equal(numbers_of(job.model)));
}

TEST(Checkpoint, OfTheBestModelIsReloadedOnAllRanks) {
  const TemporaryFolder own;
  Job job;
  const fs::ModelCheckpoint best({{"model", job.model}}, own / "best", {.score_name = "error"});
  job.trainer.on(fs::events::epoch_completed, best);
  job.run();
  const at::Tensor least_error = numbers_of(job.model);
  job.model->parameters()[0].detach().add_(rank() + 1);
  best.reload_objects();
  EXPECT_TRUE(numbers_of(job.model).equal(least_error));
  EXPECT_EQ(std::filesystem::exists(own / "best"), rank() == 0);
}

TEST(Logs, AreWrittenByOneRank) {
  const TemporaryFolder own;
  Job job;
  fs::Logger(job.trainer, {.folder = own.path()}).attach(job.trainer);
  fs::ProgressBar().attach(job.trainer);
  EXPECT_EQ(stderr_of([&] { job.run(); }).empty(), rank() != 0);
  EXPECT_EQ(std::filesystem::is_empty(own.path()), rank() != 0);
}

}  // namespace
