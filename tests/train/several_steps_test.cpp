// Two training steps in one engine, and one step whose loss reaches another's parameters.

#include "tests/train/problems.h"

namespace {

using fs::testing::close;
using fs::testing::device;
using torch::Tensor;
using Batch = torch::data::Example<>;

struct Gan {
  Gan() {
    generator->to(device());
    critic->to(device());
  }

  Tensor critic_loss(const Tensor& x) { return (critic(generator(x)) + 1).square().mean(); }
  Tensor generator_loss(const Tensor& x) { return (critic(generator(x)) - 1).square().mean(); }

  torch::nn::Linear generator{2, 2};
  torch::nn::Linear critic{2, 1};
  torch::optim::SGD generator_optimizer{generator->parameters(), 0.1};
  torch::optim::SGD critic_optimizer{critic->parameters(), 0.1};
};

Tensor as_it_is(const Tensor& loss, const Tensor& /*y*/) { return loss; }

Tensor weights_of(const Gan& gan) {
  return torch::cat({gan.generator->weight.flatten(), gan.generator->bias,
                     gan.critic->weight.flatten(), gan.critic->bias});
}

Tensor trained_by_hand(const fs::testing::Batches& data, int64_t window) {
  torch::manual_seed(1);
  Gan gan;
  for (int64_t i = 0; i < std::ssize(data); ++i) {
    const auto train = [&](const Tensor& loss, torch::optim::SGD& optimizer) {
      (loss / window).backward({}, false, false, optimizer.param_groups()[0].params());
      if ((i + 1) % window != 0) return;
      optimizer.step();
      optimizer.zero_grad();
    };
    train(gan.critic_loss(data[i].data.to(device())), gan.critic_optimizer);
    train(gan.generator_loss(data[i].data.to(device())), gan.generator_optimizer);
  }
  return weights_of(gan);
}

TEST(SeveralSteps, EachTrainsOnlyItsOwnParameters) {
  fs::testing::Batches data;
  for (int i = 0; i < 6; ++i) data.emplace_back(torch::randn({3, 2}), torch::zeros({3}));
  for (const auto& [window, capture] : {std::pair(2, false), {2, true}, {1, false}}) {
    SCOPED_TRACE(c10::str("window ", window, ", capture ", capture));
    torch::manual_seed(1);
    Gan gan;
    const fs::TrainerOptions<> options{.gradient_accumulation_steps = window, .capture = capture};
    const auto train_critic = fs::supervised_training_step(
        std::function<Tensor(const Tensor&)>([&](const Tensor& x) { return gan.critic_loss(x); }),
        gan.critic_optimizer, as_it_is, options);
    const auto train_generator =
        fs::supervised_training_step(std::function<Tensor(const Tensor&)>(
                                         [&](const Tensor& x) { return gan.generator_loss(x); }),
                                     gan.generator_optimizer, as_it_is, options);
    fs::make_engine<Batch>([&](fs::EngineBase& engine, const Batch& batch) {
      train_critic(engine, batch);
      train_generator(engine, batch);
    }).run(data);
    EXPECT_TRUE(close(weights_of(gan), trained_by_hand(data, window), 1e-4, 1e-5));
  }
}

TEST(SeveralSteps, AnAccumulatorLeavesAnotherOpenWindowAlone) {
  fs::testing::Slope first;
  fs::testing::Slope second;
  fs::GradientAccumulator first_window(first.optimizer, {.steps = 2});
  fs::GradientAccumulator second_window(second.optimizer, {.steps = 2});
  for (int batch = 0; batch < 2; ++batch) {
    first_window.backward(first.w + 100 * second.w);
    second_window.backward(3 * second.w + 100 * first.w);
  }
  first_window.close();
  second_window.close();
  EXPECT_EQ(first.w.grad().item<double>(), 1);
  EXPECT_EQ(second.w.grad().item<double>(), 3);
}

TEST(SeveralSteps, TwoOpenWindowsOnOneParameterAreRefused) {
  fs::testing::Slope slope;
  torch::optim::SGD other({slope.w}, 1);
  fs::GradientAccumulator first_window(slope.optimizer, {.steps = 2});
  fs::GradientAccumulator second_window(other, {.steps = 2});
  first_window.backward(slope.w * 1);
  second_window.backward(slope.w * 1);
  EXPECT_THAT(fs::testing::error_of([&] { first_window.backward(slope.w * 1); }),
              testing::HasSubstr("give each parameter to one optimizer"));
}

}  // namespace
