#include "firesteel/handlers/schedulers/scheduler.h"
#include "firesteel/train/step_count.h"
#include "tests/train/problems.h"

namespace {

using fs::testing::error_of;
using fs::testing::Slope;
using ::testing::HasSubstr;

fs::Count unmasked(const torch::Tensor& /*x*/, const torch::Tensor& y) { return y.ne(0).sum(); }
fs::Count unmasked_on_host(const torch::Tensor& x, const torch::Tensor& y) {
  return unmasked(x, y).tensor.item<int64_t>();
}

TEST(Accumulation, WeighsBatchesByTheirCount) {
  EXPECT_NEAR(Slope().after({{1, 1, 1}, {5}}, {.gradient_accumulation_steps = 2}), -2, 1e-6);
  EXPECT_NEAR(Slope().after({{5}, {1, 1, 1}}, {.gradient_accumulation_steps = 2}), -2, 1e-6);
  EXPECT_NEAR(
      Slope().after({{5, 0, 0}, {1, 1, 1}}, {.gradient_accumulation_steps = 2, .count = unmasked}),
      -2, 1e-6);
}

TEST(Accumulation, FlushesAShortLastWindowAtFullWeight) {
  EXPECT_NEAR(Slope().after({{1}, {1}, {1}, {1}, {1}}, {.gradient_accumulation_steps = 4}), -2,
              1e-6);
  EXPECT_NEAR(Slope().after({{1}, {1}, {1}}, {.gradient_accumulation_steps = 4}), -1, 1e-6);
}

TEST(Accumulation, CarriesAShortWindowIntoTheNextEpoch) {
  Slope slope;
  auto trainer = slope.trainer({.gradient_accumulation_steps = 2, .tail = fs::Tail::carry});
  EXPECT_EQ(trainer.run(Slope::batches({{1}, {3}, {5}}), {.max_epochs = 3}).optimizer_steps, 4);
  EXPECT_NEAR(slope.w.item<double>(), -(2 + 3 + 4 + 2), 1e-5);
}

TEST(Accumulation, TheStepsOfARunAreCountedAhead) {
  EXPECT_EQ(fs::count_optimizer_steps({3, 5, 4, fs::Tail::flush}), 6);
  EXPECT_EQ(fs::count_optimizer_steps({3, 5, 4, fs::Tail::carry}), 3);
  for (const fs::Tail tail : {fs::Tail::flush, fs::Tail::carry}) {
    for (const int64_t window : {1, 2, 4, 5, 13}) {
      Slope slope;
      auto trainer = slope.trainer({.gradient_accumulation_steps = window, .tail = tail});
      trainer.run(Slope::batches({{1}, {1}, {1}, {1}}), {.max_epochs = 3});
      EXPECT_EQ(fs::count_optimizer_steps({3, 4, window, tail}), trainer.state().optimizer_steps);
    }
  }
  EXPECT_THAT(error_of([] { fs::count_optimizer_steps({.max_epochs = 2}); }),
              HasSubstr("at least 1, got 2, 0 and 1"));
  EXPECT_THAT(error_of([] { fs::count_optimizer_steps({INT64_MAX, 2}); }),
              HasSubstr("fewer than 2^63 batches"));
}

TEST(Accumulation, AMaskedBatchAddsNothingAndAMaskedWindowTakesNoStep) {
  for (const auto count : {unmasked, unmasked_on_host}) {
    EXPECT_NEAR(Slope().after({{0, 0}, {2, 4}}, {.gradient_accumulation_steps = 2, .count = count}),
                -3, 1e-6);
    for (const int64_t steps : {1, 2}) {
      Slope slope;
      auto trainer = slope.trainer({.gradient_accumulation_steps = steps, .count = count});
      EXPECT_EQ(trainer.run(Slope::batches({{0}, {0}})).optimizer_steps, 0);
      EXPECT_EQ(slope.w.item<double>(), 0);
    }
  }
}

TEST(Accumulation, ASchedulerTicksOnceAWindow) {
  Slope slope;
  auto trainer = slope.trainer({.gradient_accumulation_steps = 4});
  const fs::ParamScheduler scheduler(slope.optimizer,
                                     [](int64_t step) { return step == 0 ? 1 : 0.5; });
  scheduler.attach(trainer);
  trainer.run(Slope::batches(std::vector<std::vector<float>>(8, {1})));
  EXPECT_EQ(scheduler.event_index(), 2);
  EXPECT_NEAR(slope.w.item<double>(), -1.5, 1e-6);
}

TEST(Accumulation, ReportsTheLossUndivided) {
  Slope slope;
  slope.w.detach().fill_(1);
  auto trainer = slope.trainer({.gradient_accumulation_steps = 4});
  EXPECT_EQ(trainer.run(Slope::batches({{2}})).output.loss.item<double>(), 2);
}

TEST(Accumulation, AHandlerSeesTheUnscaledGradientAfterTheStep) {
  for (const bool scaled : {false, true}) {
    Slope slope;
    auto trainer = slope.trainer(
        {.amp_mode = scaled ? fs::AmpMode::fp16 : fs::AmpMode::off, .scaler = scaled});
    double seen = 0;
    trainer.on(fs::events::iteration_completed, [&] { seen = slope.w.grad().item<double>(); });
    trainer.run(Slope::batches({{3}}));
    EXPECT_EQ(seen, 3);
  }
}

TEST(Accumulation, AnySplitOfABatchGivesThatBatchsStep) {
  const torch::Tensor x = torch::randn({12, 1});
  const torch::Tensor y = torch::randn({12, 1});
  for (const std::vector<int64_t>& sizes : {std::vector<int64_t>{1, 4, 7}, {7, 4, 1}, {4, 1, 7}}) {
    fs::testing::Line line;
    fs::testing::Batches parts;
    for (size_t i = 0; i < sizes.size(); ++i)
      parts.emplace_back(x.split_with_sizes(sizes)[i], y.split_with_sizes(sizes)[i]);
    fs::create_supervised_trainer(line.model, line.optimizer, torch::nn::MSELoss(),
                                  {.gradient_accumulation_steps = 3})
        .run(parts);
    // From zero, the gradient of the mean squared error is -2 mean(x y).
    EXPECT_NEAR(line.weight(), 0.2 * (x * y).mean().item<double>(), 1e-6);
  }
}

}  // namespace
