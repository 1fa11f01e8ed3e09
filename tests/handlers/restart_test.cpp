// A restart starts the handlers anew. An evaluator always starts anew.

#include "tests/checkpoint/helpers.h"
#include "tests/handlers/helpers.h"

namespace {

using namespace fs::testing;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
namespace events = fs::events;
namespace nn = torch::nn;

TEST(Restart, KeepsTheBestOfEachFoldAndReloadsTheLatest) {
  const TemporaryFolder folder;
  const nn::Linear model = scalar_model(0);
  fs::Engine<> trainer([] {});
  auto evaluator = fs::create_supervised_evaluator(
      model, {{"score", fs::MeanAbsoluteError().with_goal(fs::Goal::maximize)}});
  const fs::ModelCheckpoint best({{"model", model}}, folder.path(), {.score_name = "score"});
  evaluator.on(events::completed, best);
  double peak = 0;
  trainer.on(events::epoch_completed, [&] {
    nn::init::constant_(model->weight, trainer.state().epoch == 2 ? peak : 0.1);
    evaluator.run(ones_with_target(0));
  });
  for (const double score : {0.9, 0.7}) {
    peak = score;
    trainer.run({.max_epochs = 3, .epoch_length = 1, .restart = true});
    best.reload_objects();
    EXPECT_NEAR(weight_of(model), score, 1e-6);
  }
  EXPECT_THAT(files_in(folder.path()),
              ElementsAre("model_score=0.7000.safetensors", "model_score=0.9000.safetensors"));
}

// Its score never improves, so the plateau halves the rate from epoch 2, and epoch 3 is the last.
struct Folds {
  Folds() {
    const auto score = [](const fs::EngineBase&) { return 1.0; };
    fs::ExponentialScheduler(optimizer, {.gamma = 0.9}).attach(trainer);
    fs::ReduceLROnPlateauScheduler(trainer, optimizer, score, {.factor = 0.5, .patience = 0})
        .attach(trainer, events::epoch_completed);
    fs::EarlyStopping(trainer, score, {.patience = 2}).attach(trainer, events::epoch_completed);
    ema.attach(trainer);
    trainer.on(events::gradients_ready, [this] { rates.push_back(rate_of(optimizer)); });
  }

  void run() {
    rates.clear();
    nn::init::constant_(model->weight, 1);
    trainer.run(ones_with_target(0), {.max_epochs = 9, .restart = true});
  }

  void expect_a_first_fold() const {
    const std::vector<double> expected{0.1, 0.09, 0.081 / 2};
    EXPECT_THAT(rates, are_near(expected));
    double weight = 1;
    double average = 1;
    for (const double rate : expected) average = (average + (weight *= 1 - 2 * rate)) / 2;
    EXPECT_NEAR(weight_of(ema.ema_model()), average, 1e-6);
  }

  nn::Linear model = scalar_model(1);
  fs::SGD optimizer{model->parameters(), 0.1};
  fs::SupervisedEngine trainer = fs::create_supervised_trainer(model, optimizer, nn::MSELoss());
  fs::EMAHandler<nn::Linear> ema{model, {.momentum = 0.5}};
  std::vector<double> rates;
};

TEST(Restart, StartsSchedulesPatienceAndAveragesAnew) {
  Folds folds;
  for (int fold = 0; fold < 3; ++fold) {
    folds.run();
    folds.expect_a_first_fold();
  }
}

TEST(Restart, ThatFailedAtItsStartStillStartsThemAnew) {
  Folds folds;
  folds.run();
  auto failing = folds.trainer.on(events::started, [] { throw std::runtime_error("broken"); });
  EXPECT_THAT(error_of([&] { folds.run(); }), HasSubstr("broken"));
  failing.remove();
  folds.run();
  folds.expect_a_first_fold();
}

TEST(Restart, IsWhatAnEvaluatorDoesAfterAnError) {
  bool is_right = false;
  int batches = 0;
  const auto model = [&](const at::Tensor& x) {
    if (++batches == 9 && !is_right) throw std::runtime_error("broken");
    return is_right ? x : -x;
  };
  auto evaluator =
      fs::create_supervised_evaluator(model, {{"accuracy", fs::Accuracy()}}, {.device = device()});
  const Examples data(10, {torch::tensor({{0.0F, 1.0F}}), torch::tensor({1})});
  EXPECT_THAT(error_of([&] { evaluator.run(data); }), HasSubstr("broken"));
  is_right = true;
  batches = 0;
  EXPECT_EQ(evaluator.run(data).metrics.get<double>("accuracy"), 1);
  EXPECT_EQ(batches, 10);
}

}  // namespace
