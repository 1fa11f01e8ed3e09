// The sweep is in optimizer steps, and keeps the groups in proportion.

#include "tests/handlers/helpers.h"

namespace {

using namespace fs::testing;
namespace nn = torch::nn;

TEST(LRFinder, SuggestsOneRateWhateverTheAccumulation) {
  constexpr int kSteps = 30;
  const auto rate_at = [](int step) { return 1e-3 * std::pow(1e4, step / (kSteps - 1.0)); };
  // A step at the rate r multiplies the weight by 1 - 2r, and the loss is the weight's square.
  std::vector<double> losses;
  for (double weight = 1; rate_at(std::ssize(losses)) < 0.5;) {
    losses.push_back(weight * weight);
    weight *= 1 - 2 * rate_at(std::ssize(losses) - 1);
  }
  int steepest = 1;
  for (int step = 1; step + 1 < std::ssize(losses); ++step) {
    if (losses[step + 1] - losses[step - 1] < losses[steepest + 1] - losses[steepest - 1])
      steepest = step;
  }

  for (const int64_t window : {1, 4, 8}) {
    SCOPED_TRACE(window);
    const nn::Linear model = scalar_model(1);
    fs::SGD optimizer(model->parameters(), 1e-3);
    auto trainer = fs::create_supervised_trainer(model, optimizer, nn::MSELoss(),
                                                 {.gradient_accumulation_steps = window});
    fs::FastaiLRFinder finder({.num_iter = kSteps, .smooth_f = 0});
    finder.run(trainer, optimizer, ones_with_target(0, 16));
    EXPECT_NEAR(finder.lr_suggestion(), rate_at(steepest), 1e-9);
    EXPECT_NEAR(finder.get_results().at(steepest).loss, losses[steepest], 1e-5);
    EXPECT_EQ(weight_of(model), 1);
  }
}

TEST(LRFinder, KeepsTheRatioOfTheGroups) {
  const nn::Linear head = scalar_model(1);
  const nn::Linear body = scalar_model(1);
  const nn::Sequential model(body, head);
  fs::SGD optimizer(head->parameters(), 1e-3);
  add_group(optimizer, body->parameters(), 1e-5);
  auto trainer = fs::create_supervised_trainer(model, optimizer, nn::MSELoss());
  fs::FastaiLRFinder finder({.num_iter = 30, .smooth_f = 0});
  finder.run(trainer, optimizer, ones_with_target(0, 16));
  for (const auto& point : finder.get_results())
    EXPECT_NEAR(point.lrs.at(0) / point.lrs.at(1), 100, 1e-9);
  finder.apply_suggested_lr(optimizer);
  EXPECT_GT(rate_of(optimizer, 0), 0.01);
  EXPECT_NEAR(rate_of(optimizer, 0) / rate_of(optimizer, 1), 100, 1e-9);
}

}  // namespace
