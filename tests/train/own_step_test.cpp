// A step, or an optimizer, that the user wrote.

#include "firesteel/checkpoint/file/checkpoint_file.h"
#include "firesteel/core/tensors/map_tensors.h"
#include "firesteel/handlers/checkpoint/resume.h"
#include "firesteel/handlers/schedulers/decay.h"
#include "firesteel/optim/fused.h"
#include "tests/checkpoint/helpers.h"
#include "tests/train/problems.h"

namespace {

using fs::testing::device;
using fs::testing::error_of;
using fs::testing::Line;
using fs::testing::TemporaryFolder;
using testing::HasSubstr;
using torch::Tensor;
using Batch = torch::data::Example<>;

fs::Engine<Batch, Tensor> by_hand(Line& line, torch::optim::Optimizer& optimizer,
                                  bool fires = false) {
  return fs::make_engine<Batch>([&, fires](fs::EngineBase& engine, const Batch& batch) {
    optimizer.zero_grad();
    const Tensor loss =
        torch::mse_loss(line.model(batch.data.to(device())), batch.target.to(device()));
    loss.backward();
    optimizer.step();
    if (fires) engine.fire(fs::events::optimizer_stepped, optimizer);
    return loss.detach();
  });
}

TEST(OwnStep, IsRefusedUntrainedIfNoCheckpointWouldHoldItsWeights) {
  for (const bool fused : {false, true}) {
    const TemporaryFolder folder;
    Line line;
    fs::AdamW adam(line.model->parameters());
    auto engine = fused ? by_hand(line, adam) : by_hand(line, line.optimizer);
    fs::RunningAverage().attach(engine, "loss");
    fs::save_and_resume(engine, folder.path());
    EXPECT_THAT(error_of([&] { engine.run(Line::points()); }),
                testing::AllOf(HasSubstr("a parameter"), HasSubstr(".objects")));
    EXPECT_EQ(engine.state().iteration, 1);
    EXPECT_EQ(line.weight(), 0);
    EXPECT_THAT(fs::testing::files_in(folder.path()), testing::IsEmpty());
  }
}

TEST(OwnStep, IsRefusedIfNoCheckpointWouldHoldItsMomentum) {
  const TemporaryFolder folder;
  Line line;
  torch::optim::SGD optimizer(line.model->parameters(), fs::SGDOptions(0.1).momentum(0.9));
  auto engine = by_hand(line, optimizer);
  fs::save_and_resume(engine, folder.path(), {.objects = {{"model", line.model}}});
  EXPECT_THAT(error_of([&] { engine.run(Line::points()); }), HasSubstr("the optimizer"));
  EXPECT_LE(engine.state().iteration, 2);
}

TEST(OwnStep, ResumesOnceItsObjectsAreNamed) {
  const TemporaryFolder folder;
  const auto run = [&](int64_t iterations) {
    Line line;
    auto engine = by_hand(line, line.optimizer);
    fs::RunningAverage().attach(engine, "loss");
    fs::save_and_resume(engine, folder.path(),
                        {.objects = {{"model", line.model}, {"optimizer", line.optimizer}}});
    engine.run(Line::points(), {.max_iters = iterations});
    return line.weight();
  };
  run(3);
  EXPECT_NEAR(run(5), 0.150141, 2e-6);  // From the same loop in PyTorch.
}

TEST(OwnStep, ThatLosesItsWeightsToANanDoesNotEndAsIfSaved) {
  const TemporaryFolder folder;
  Line line;
  auto engine = by_hand(line, line.optimizer);
  fs::save_and_resume(engine, folder.path(),
                      {.objects = {{"model", line.model}, {"optimizer", line.optimizer}}});
  auto points = Line::points();
  points[1].target.fill_(NAN);
  EXPECT_THAT(error_of([&] { engine.run(points); }), HasSubstr("NaN"));
  EXPECT_THAT(fs::testing::files_in(folder.path()), testing::IsEmpty());
}

TEST(OwnStep, ThatFiresNoEventIsRefusedByAScheduler) {
  Line line;
  auto engine = by_hand(line, line.optimizer);
  fs::ExponentialScheduler(line.optimizer, {.gamma = 0.5}).attach(engine);
  EXPECT_THAT(error_of([&] { engine.run(Line::points()); }),
              HasSubstr("engine.fire(fs::events::optimizer_stepped, optimizer)"));
  EXPECT_EQ(engine.state().iteration, 1);
}

TEST(OwnStep, ThatFiresTheEventIsFollowedByAScheduler) {
  Line line;
  auto engine = by_hand(line, line.optimizer, /*fires=*/true);
  fs::ExponentialScheduler(line.optimizer, {.gamma = 0.5}).attach(engine);
  engine.run(Line::points());
  EXPECT_DOUBLE_EQ(line.optimizer.param_groups()[0].options().get_lr(), 0.1 / 32);
}

/// SGD at 1 on one weight, with a momentum of 0.5 that it keeps in a member.
class HeavyBall : public torch::optim::Optimizer {
 public:
  explicit HeavyBall(const Tensor& weight)
      : Optimizer(std::vector{weight}, std::make_unique<fs::SGDOptions>(1)),
        weight_(weight),
        velocity_(torch::zeros_like(weight)) {}

  Tensor step(LossClosure /*closure*/) override {
    const torch::NoGradGuard no_grad;
    weight_.sub_(velocity_.mul_(0.5).add_(weight_.grad()));
    return {};
  }
  void save(torch::serialize::OutputArchive& archive) const override {
    archive.write("velocity", velocity_, /*is_buffer=*/true);
  }
  void load(torch::serialize::InputArchive& archive) override {
    archive.read("velocity", velocity_, /*is_buffer=*/true);
  }

 private:
  Tensor weight_;
  Tensor velocity_;
};

TEST(OwnOptimizer, ResumesThroughItsSaveAndLoadAsPlainTensors) {
  const TemporaryFolder folder;
  std::filesystem::path newest;
  const auto run = [&](int64_t iterations) {
    const Tensor w = torch::zeros({1}, torch::device(device()).requires_grad(true));
    auto trainer = fs::create_supervised_trainer(
        [&](const Tensor& x) { return x * w; }, HeavyBall(w),
        [](const Tensor& terms, const Tensor& /*y*/) { return terms.sum(); });
    const auto resume = fs::save_and_resume(trainer, folder.path());
    trainer.run(fs::testing::Slope::batches({{1}, {1}, {1}}), {.max_iters = iterations});
    newest = resume.last_checkpoint().value();
    return w.item<double>();
  };
  EXPECT_EQ(run(2), -(1 + 1.5));
  EXPECT_EQ(run(3), -(1 + 1.5 + 1.75));

  std::vector<double> stored;
  fs::detail::map_tensors(fs::load_checkpoint(newest), [&](const Tensor& tensor) {
    if (tensor.numel() == 1 && tensor.is_floating_point()) stored.push_back(tensor.item<double>());
    return tensor;
  });
  EXPECT_THAT(stored, testing::Contains(1.75));
}

}  // namespace
