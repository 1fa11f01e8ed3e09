// fp16 steps that the device skips by itself. The expected weights are those of LibTorch's own
// optimizers on the CPU, which are given only the gradients that are finite.

#include "firesteel/handlers/schedulers/scheduler.h"
#include "firesteel/optim/fused.h"
#include "tests/cuda/calls.h"
#include "tests/support/stand_in_gpu.h"
#include "tests/train/problems.h"

namespace firesteel::testing {
namespace {

namespace optim = torch::optim;
constexpr float kOverflow = std::numeric_limits<float>::infinity();
const std::vector<float> kGradients{kOverflow, 1, -2, 3, kOverflow, kOverflow, 4, 0.5, 2, -1, NAN};

/// One weight, whose gradient is the batch.
template <class Optimizer>
struct Descent {
  template <class Options>
  Descent(const Options& options, TrainerOptions<> of_trainer)
      : optimizer(std::vector{w}, options), trainer(make(of_trainer)) {}

  SupervisedEngine make(TrainerOptions<>& options) {
    options.amp_mode = AmpMode::fp16;
    options.scaler = scaler;
    return create_supervised_trainer(
        [this](const at::Tensor& g) { return g * w; }, optimizer,
        [](const at::Tensor& terms, const at::Tensor& /*y*/) { return terms.mean(); }, options);
  }

  /// Each gradient fills a window.
  static Batches batches(const std::vector<float>& gradients, int64_t window = 1) {
    Batches all;
    for (const float gradient : gradients) {
      const at::Tensor batch = torch::full({1}, gradient, device());
      all.insert(all.end(), window, {batch, batch});
    }
    return all;
  }

  at::Tensor w = torch::ones({1}, torch::device(device()).requires_grad(true));
  std::shared_ptr<GradScaler> scaler =
      std::make_shared<GradScaler>(GradScalerOptions{.init_scale = 64, .growth_interval = 3});
  Optimizer optimizer;
  SupervisedEngine trainer;
};

template <class Optimizer, class Plain, class Options>
void expect_like_plain_loop(const Options& options) {
  const at::Tensor expected = torch::ones({1}, torch::requires_grad());
  Plain plain(std::vector{expected}, options);
  for (const float gradient : kGradients) {
    expected.mutable_grad() = torch::full({1}, std::clamp(gradient, -2.5F, 2.5F));
    if (std::isfinite(gradient)) plain.step();
  }
  for (int variant = 0; variant < 8; ++variant) {
    SCOPED_TRACE(variant);
    const int64_t window = (variant & 1) != 0 ? 2 : 1;
    Descent<Optimizer> descent(options, {.gradient_accumulation_steps = window,
                                         .clip_grad_value = 2.5,
                                         .capture = (variant & 2) != 0});
    int skips = 0;
    if ((variant & 4) != 0) descent.trainer.on(events::step_skipped, [&] { ++skips; });
    descent.trainer.run(descent.batches(kGradients, window));
    EXPECT_TRUE(close(descent.w, expected, 1e-5, 1e-5));
    EXPECT_EQ(descent.trainer.state().optimizer_steps, 7);
    EXPECT_EQ(descent.trainer.state().skipped_steps, 4);
    EXPECT_EQ(skips, (variant & 4) != 0 ? 4 : 0);
    EXPECT_EQ(descent.scaler->get_scale(), 64. / 2 * 2 / 4 * 2 / 2);
  }
}

TEST(GuardedStep, SkipsAsIfTheHostHadLooked) {
  expect_like_plain_loop<AdamW, optim::AdamW>(AdamWOptions(0.1).weight_decay(0.1));
  expect_like_plain_loop<Adam, optim::Adam>(AdamOptions(0.1).amsgrad(true));
  expect_like_plain_loop<SGD, optim::SGD>(SGDOptions(0.1).momentum(0.9));
  expect_like_plain_loop<Adagrad, optim::Adagrad>(AdagradOptions(0.1).lr_decay(0.5));
}

TEST(GuardedStep, LeavesTheSkipToTheHostForOtherOptimizers) {
  expect_like_plain_loop<optim::RMSprop, optim::RMSprop>(optim::RMSpropOptions(0.1));
  expect_like_plain_loop<SGD, optim::SGD>(SGDOptions(0.1).momentum(0.9).dampening(0.5));
}

TEST(GuardedStep, LetsTheHostRunAhead) {
  for (const bool capture : {false, true}) {
    Descent<AdamW> descent(AdamWOptions(0.1), {.capture = capture});
    const Batches data = descent.batches(std::vector<float>(12, 1));
    const std::vector<std::string> calls = calls_in([&] { descent.trainer.run(data); });
    // The trainer checks the weights before and after an epoch.
    EXPECT_LE(std::ranges::count(calls, "aten::item"), 2);
  }
  if (stand_in_gpu() == nullptr) return;
  std::vector<int> waits;
  const int before = stand_in_gpu()->waits;
  const at::Tensor w = torch::ones({1}, torch::requires_grad());
  create_supervised_trainer([&](const at::Tensor& g) { return g * w; }, AdamW({w}, 0.1),
                            [&](const at::Tensor& terms, const at::Tensor& /*y*/) {
                              waits.push_back(stand_in_gpu()->waits - before);
                              return terms.sum();
                            },
                            {.amp_mode = AmpMode::fp16})
      .run(Slope::batches({{1}, {1}, {1}, {1}}));
  // Each forward pass begins before the host has asked about the step before.
  EXPECT_THAT(waits, ::testing::ElementsAre(0, 0, 1, 2));
}

TEST(GuardedStep, IsSettledBeforeAHandlerOrTheCallerLooks) {
  Descent<AdamW> descent(AdamWOptions(0.1), {});
  const auto look = [&] {
    const auto& state = *descent.optimizer.state().begin()->second;
    return std::tuple(descent.trainer.state().skipped_steps, descent.scaler->get_scale(),
                      static_cast<const optim::AdamWParamState&>(state).step());
  };
  descent.trainer.on(events::iteration_completed.once(2),
                     [&] { EXPECT_EQ(look(), std::tuple(1, 32, 1)); });
  for (const auto& batch : descent.batches({1, kOverflow, kOverflow})) descent.trainer.step(batch);
  EXPECT_EQ(look(), std::tuple(2, 16, 1));
}

TEST(GuardedStep, IsSettledWhenTheNextStepFails) {
  Descent<AdamW> descent(AdamWOptions(0.1), {});
  Batches data = descent.batches({1, kOverflow, 1});
  data[2].data = at::Tensor();
  EXPECT_THROW(descent.trainer.run(data), Error);
  EXPECT_EQ(descent.trainer.state().skipped_steps, 1);
  EXPECT_EQ(descent.scaler->get_scale(), 32);
}

TEST(GuardedStep, DoesNotUseUpTheScheduleWhenItSkips) {
  Descent<SGD> descent(SGDOptions(1), {.capture = true});
  ParamScheduler(descent.optimizer, [](int64_t step) {
    return std::pow(0.1, step);
  }).attach(descent.trainer);
  descent.trainer.run(descent.batches({kOverflow, 1, kOverflow, 1}));
  EXPECT_NEAR(descent.w.item<double>(), 1 - 1.1, 1e-6);
}

TEST(GuardedStep, ResumesExactlyFromAStepThatOverflowed) {
  const Batches data = Descent<AdamW>::batches(kGradients);
  Descent<AdamW> whole(AdamWOptions(0.1), {});
  whole.trainer.run(data);
  Descent<AdamW> first(AdamWOptions(0.1), {});
  first.trainer.run(data, {.max_iters = 5});
  Descent<AdamW> second(AdamWOptions(0.1), {});
  second.trainer.load_state_dict(first.trainer.state_dict());
  second.trainer.run(data, {.max_iters = std::ssize(data)});
  EXPECT_TRUE(close(second.w, whole.w, 0, 0));
  EXPECT_EQ(second.trainer.state().skipped_steps, 4);
  EXPECT_EQ(second.scaler->get_scale(), whole.scaler->get_scale());
}

TEST(GuardedStep, EndsARunThatAlwaysOverflows) {
  Descent<AdamW> descent(AdamWOptions(0.1), {});
  EXPECT_THAT(error_of([&] { descent.trainer.run(descent.batches(std::vector(20, kOverflow))); }),
              ::testing::HasSubstr("overflow even at a loss scale of 1"));
  EXPECT_EQ(descent.w.item<double>(), 1);
}

TEST(GuardedStep, AHandWrittenStepMaySkipBeforeItsScheduleHasMoved) {
  const at::Tensor w = torch::ones({1}, torch::device(device()).requires_grad(true));
  SGD optimizer({w}, 1);
  GradScaler scaler({.init_scale = 8});
  auto engine = make_engine<float>([&](EngineBase& self, float gradient) {
    optimizer.zero_grad();
    scaler.scale(w * gradient).backward();
    if (scaler.step(optimizer)) self.fire(events::optimizer_stepped, optimizer);
    scaler.update();
    return 0;
  });
  ParamScheduler(optimizer, [](int64_t step) { return std::pow(0.1, step); }).attach(engine);
  engine.run(std::vector<float>{kOverflow, 1, 1});
  EXPECT_NEAR(w.item<double>(), 1 - 1.1, 1e-6);
}

TEST(GuardedStep, ServesAHandWrittenStepWithWeightsOfTwoTypes) {
  const at::Tensor narrow = torch::ones({1}, torch::device(device()).requires_grad(true));
  const at::Tensor wide =
      torch::ones({1}, torch::device(device()).dtype(torch::kDouble)).requires_grad_();
  SGD optimizer({narrow, wide}, 0.25);
  GradScaler scaler({.init_scale = 8});
  for (const float gradient : {kOverflow, 1.F}) {
    optimizer.zero_grad();
    scaler.scale((narrow + wide) * gradient).backward();
    EXPECT_EQ(scaler.step(optimizer), gradient == 1);
    scaler.update();
  }
  EXPECT_EQ(narrow.item<double>(), 0.75);
  EXPECT_EQ(wide.item<double>(), 0.75);
}

}  // namespace
}  // namespace firesteel::testing
