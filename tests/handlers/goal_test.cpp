// Which way a score is better.

#include "tests/handlers/helpers.h"

namespace {

using namespace fs::testing;
using ::testing::AllOf;
using ::testing::HasSubstr;
namespace events = fs::events;

// In epoch i the model's weight is the ith of `errors`, and so is the evaluator's "loss".
struct Validated {
  explicit Validated(const std::vector<double>& errors) : epochs(std::ssize(errors)) {
    trainer.on(events::epoch_completed, [this, errors] {
      torch::nn::init::constant_(model->weight, errors.at(trainer.state().epoch - 1));
      evaluator.run(ones_with_target(0));
    });
  }

  int64_t run() { return trainer.run({.max_epochs = epochs, .epoch_length = 1}).epoch; }

  double best_by(fs::CheckpointOptions options) {
    const TemporaryFolder folder;
    const fs::ModelCheckpoint best({{"model", model}}, folder.path(), std::move(options));
    evaluator.on(events::completed, best);
    run();
    best.reload_objects();
    return weight_of(model);
  }

  int64_t epochs;
  torch::nn::Linear model = scalar_model(0);
  fs::Engine<> trainer{[] {}};
  fs::SupervisedEngine evaluator =
      fs::create_supervised_evaluator(model, {{"loss", fs::Loss(torch::nn::L1Loss())}});
};

const std::vector<double> kFalling{10, 9, 8, 7, 6, 5, 4, 3, 2, 1};

double loss_of(const fs::EngineBase& engine) { return engine.state().metrics.get<double>("loss"); }

int64_t epochs_with_stopping(const std::vector<double>& errors, fs::Score score,
                             std::optional<fs::Goal> goal = {}) {
  Validated run(errors);
  fs::EarlyStopping(run.trainer, std::move(score), {.patience = 2, .goal = goal})
      .attach(run.evaluator);
  return run.run();
}

TEST(Goal, EarlyStoppingLetsALossFall) {
  EXPECT_EQ(epochs_with_stopping(kFalling, "loss"), 10);
  EXPECT_EQ(epochs_with_stopping({3, 1, 2, 2, 0}, "loss"), 4);
}

TEST(Goal, ACheckpointKeepsTheLowestLoss) {
  EXPECT_EQ(Validated({3, 1, 2}).best_by({.score_name = "loss"}), 1);
}

TEST(Goal, ThatIsGivenOverrulesTheMetrics) {
  EXPECT_EQ(epochs_with_stopping(kFalling, "loss", fs::Goal::maximize), 3);
  EXPECT_EQ(Validated({3, 1, 2}).best_by({.score_name = "loss", .goal = fs::Goal::maximize}), 3);
}

TEST(Goal, APlateauLetsARisingMeritRise) {
  Validated run({4, 3, 2, 1, 1});
  (0 - fs::MeanAbsoluteError()).with_goal(fs::Goal::maximize).attach(run.evaluator, "merit");
  fs::SGD optimizer(run.model->parameters(), 1);
  fs::ReduceLROnPlateauScheduler(run.trainer, optimizer, "merit", {.factor = 0.5, .patience = 0})
      .attach(run.evaluator);
  run.run();
  EXPECT_EQ(rate_of(optimizer), 0.5);
}

TEST(Goal, OfAFunctionOrOfAScoreGivenToSaveIsToMaximize) {
  EXPECT_EQ(epochs_with_stopping(kFalling, loss_of), 3);
  EXPECT_EQ(Validated({1, 3, 2}).best_by({.score_function = loss_of, .score_name = "loss"}), 3);

  const TemporaryFolder folder;
  const fs::ModelCheckpoint best({{"model", scalar_model(0)}}, folder.path(),
                                 {.score_name = "loss"});
  for (const int score : {1, 3, 2}) best.save(score, score);
  EXPECT_EQ(best.last_checkpoint().value().filename(), "model_loss=3.0000.safetensors");
}

TEST(Goal, ThatIsUnknownIsRefusedBeforeTraining) {
  const auto refusal = AllOf(HasSubstr("'own'"), HasSubstr(".goal"));
  const auto attach_own = [](Validated& run) {
    fs::Metric({.update = [](fs::MetricState&, const fs::MetricInput&) {},
                .compute = [](const fs::MetricState&) { return fs::Value(1.0); }})
        .attach(run.evaluator, "own");
  };
  Validated stopped(kFalling);
  attach_own(stopped);
  fs::EarlyStopping(stopped.trainer, "own", {.patience = 2}).attach(stopped.evaluator);
  EXPECT_THAT(error_of([&] { stopped.run(); }), refusal);
  EXPECT_EQ(stopped.trainer.state().iteration, 0);

  Validated lowered(kFalling);
  attach_own(lowered);
  fs::SGD optimizer(lowered.model->parameters(), 1);
  fs::ReduceLROnPlateauScheduler(lowered.trainer, optimizer, "own").attach(lowered.evaluator);
  EXPECT_THAT(error_of([&] { lowered.run(); }), refusal);
  EXPECT_EQ(lowered.trainer.state().iteration, 0);
}

TEST(Goal, OfANumberThatAHandlerWritesIsUnknown) {
  Validated run({3, 1, 2});
  run.evaluator.on(events::epoch_completed, [&] { run.evaluator.state().metrics["own"] = 1.0; });
  EXPECT_THAT(error_of([&] { run.best_by({.score_name = "own"}); }),
              AllOf(HasSubstr("'own'"), HasSubstr(".goal")));
}

TEST(EarlyStopping, IsNotLostToAnErrorInALaterHandler) {
  Validated run({1, 2, 3, 0, 0, 0});
  fs::EarlyStopping(run.trainer, "loss", {.patience = 2}).attach(run.evaluator);
  run.trainer.on(events::epoch_completed.once(3), [] { throw std::runtime_error("broken"); });
  EXPECT_THAT(error_of([&] { run.run(); }), HasSubstr("broken"));
  EXPECT_EQ(run.run(), 3);
}

}  // namespace
