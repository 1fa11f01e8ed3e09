// The expected weights come from a plain LibTorch loop on whole batches.

#include "tests/distributed/helpers.h"

namespace {

using namespace fs::testing;
using ::testing::HasSubstr;
namespace nn = torch::nn;

/// One weight w = 0, and SGD at rate 1. A sample g has the loss g * w.
struct OneWeight {
  explicit OneWeight(const fs::TrainerOptions<>& options = {})
      : trainer(fs::create_supervised_trainer(
            [w = w](const at::Tensor& x) { return x * w; }, optimizer,
            [](const at::Tensor& y_pred, const at::Tensor& /*y*/) { return y_pred.mean(); },
            options)) {}

  float weight() const { return w.item<float>(); }

  at::Tensor w = torch::zeros({1}).to(device()).requires_grad_();
  torch::optim::SGD optimizer{{w}, 1.0};
  fs::SupervisedEngine trainer;
};

struct PlainLoop {
  int64_t batch_size = 12;
  int64_t window = 1;
  std::optional<double> max_norm;

  void run(nn::Sequential model, torch::optim::Optimizer&& optimizer,
           const Regression& data) const {
    const auto xs = data.x.split(batch_size * window);
    const auto ys = data.y.split(batch_size * window);
    for (size_t i = 0; i < 2 * xs.size(); ++i) {
      optimizer.zero_grad();
      std::vector<at::Tensor> outputs;
      for (const at::Tensor& x : xs[i % xs.size()].split(batch_size)) {
        outputs.push_back(model->forward(x));
      }
      torch::mse_loss(torch::cat(outputs), ys[i % ys.size()]).backward();
      if (max_norm) nn::utils::clip_grad_norm_(model->parameters(), *max_norm);
      optimizer.step();
      fs::sync(device());
    }
  }
};

torch::optim::SGD with_momentum(const nn::Sequential& model) {
  return torch::optim::SGD(model->parameters(), torch::optim::SGDOptions(0.02).momentum(0.9));
}

void train_two_epochs(const nn::Sequential& model, torch::optim::Optimizer&& optimizer,
                      const Regression& data, const fs::TrainerOptions<>& options = {}) {
  fs::create_supervised_trainer(model, optimizer, nn::MSELoss(), options)
      .run(fs::TensorLoader(data.x, data.y, {.batch_size = 12}), {.max_epochs = 2});
}

void expect_weights_of(const nn::Sequential& expected, const nn::Sequential& model) {
  EXPECT_TRUE(close(numbers_of(model), numbers_of(expected), 0, 1e-5));
  EXPECT_TRUE(is_same_on_all_ranks(numbers_of(model)));
}

TEST(Training, WeighsRanksByTheirSamples) {
  OneWeight one;
  one.trainer.run(batches_of({rank() == 0   ? std::vector<float>{1, 1, 1}
                              : rank() == 1 ? std::vector<float>{5}
                                            : std::vector<float>{2}}));
  EXPECT_FLOAT_EQ(one.weight(), -2);
}

TEST(Training, FinishesWhenRanksHaveUnequalBatches) {
  OneWeight sized;
  const Batches own = rank() == 0 ? batches_of({{1}, {2}, {4}}) : batches_of({{1}, {2}});
  EXPECT_EQ(sized.trainer.run(own, {.max_epochs = 2}).optimizer_steps, 6);
  EXPECT_FLOAT_EQ(sized.weight(), -14);

  OneWeight unsized;
  size_t next = 0;
  const auto generate = [&] {
    return next < own.size() ? std::optional(own[next++]) : std::nullopt;
  };
  EXPECT_EQ(unsized.trainer.run(generate).iteration, 3);
  EXPECT_FLOAT_EQ(unsized.weight(), -7);
}

TEST(Training, StopsOnAllRanksWhenOneDoes) {
  OneWeight one;
  if (rank() == 1) {
    one.trainer.on(fs::events::iteration_completed.once(3), [&] { one.trainer.terminate(); });
  }
  const Batches data = batches_of({{1}, {1}, {1}, {1}, {1}});
  EXPECT_EQ(one.trainer.run(data).iteration, 3);
  EXPECT_FLOAT_EQ(one.weight(), -3);
  EXPECT_EQ(one.trainer.run(data).iteration, 5);
}

TEST(Training, FiresATimeTriggerInTheSameIterations) {
  OneWeight one;
  int64_t fired = 0;
  one.trainer.on(fs::events::iteration_completed.every(std::chrono::milliseconds(2)), [&] {
    EXPECT_EQ(dist::all_reduce(one.trainer.state().iteration),
              ranks() * one.trainer.state().iteration);
    if (++fired == 10) one.trainer.terminate();
  });
  one.trainer.run(batches_of({{1}}), {.epoch_length = 1'000'000});
  EXPECT_EQ(fired, 10);
}

TEST(Training, SkipsOnAllRanksWhenOneOverflows) {
  const auto scaler = std::make_shared<fs::GradScaler>();
  OneWeight one({.amp_mode = fs::AmpMode::fp16, .scaler = scaler});
  const auto& state = one.trainer.run(batches_of({{rank() == 1 ? INFINITY : 1}, {3}}));
  EXPECT_EQ(state.skipped_steps, 1);
  EXPECT_FLOAT_EQ(one.weight(), -3);
}

TEST(Training, LeavesOutARankThatCountsNothing) {
  for (const int64_t steps : {1, 2}) {
    OneWeight one(
        {.gradient_accumulation_steps = steps,
         .count = [](const at::Tensor& x, const at::Tensor&) { return x.isfinite().sum(); }});
    const std::vector<float> masked{NAN};
    const auto& state = one.trainer.run(
        batches_of({masked, rank() == 1 ? std::vector<float>{2, 4} : masked, masked, masked}));
    EXPECT_EQ(state.optimizer_steps, 1);
    EXPECT_FLOAT_EQ(one.weight(), -3);
  }
}

TEST(Training, ReducesOnceForEachWindow) {
  OneWeight one({.gradient_accumulation_steps = 2});
  std::vector<bool> same;
  one.trainer.on(fs::events::iteration_completed,
                 [&] { same.push_back(is_same_on_all_ranks(one.w.grad())); });
  one.trainer.run(batches_of({{static_cast<float>(rank())}, {1}}));
  EXPECT_THAT(same, testing::ElementsAre(false, true));
}

// The last batch has one sample, so all other ranks stand in. Each rank starts with other weights.
TEST(Training, MatchesOneProcessOnWholeBatches) {
  const Regression data(49);
  for (const auto& [width, window] : {std::pair(8, 1), {8, 3}, {512, 1}, {512, 2}}) {
    SCOPED_TRACE(c10::str("width ", width, ", window ", window));
    const auto expected = perceptron(0, width);
    PlainLoop{.window = window, .max_norm = 0.5}.run(expected, with_momentum(expected), data);
    const auto model = perceptron(rank(), width);
    train_two_epochs(model, with_momentum(model), data,
                     {.gradient_accumulation_steps = window, .clip_grad_norm = 0.5});
    expect_weights_of(expected, model);
  }
}

TEST(Training, MatchesOneProcessWithACapturedStep) {
  const Regression data(49);
  for (const int64_t width : {8, 512}) {
    const auto expected = perceptron(0, width);
    PlainLoop().run(expected, with_momentum(expected), data);
    const auto model = perceptron(rank(), width);
    train_two_epochs(model, with_momentum(model), data, {.capture = true});
    expect_weights_of(expected, model);
  }
}

TEST(Training, MatchesOneProcessWithLbfgs) {
  const Regression data(11);
  const auto options = torch::optim::LBFGSOptions(0.1).max_iter(3);
  auto expected = perceptron(0);
  torch::optim::LBFGS optimizer(expected->parameters(), options);
  for (int epoch = 0; epoch < 2; ++epoch) {
    optimizer.step([&] {
      optimizer.zero_grad();
      const at::Tensor loss = torch::mse_loss(expected->forward(data.x), data.y);
      loss.backward();
      return loss;
    });
  }
  const auto model = perceptron(rank());
  train_two_epochs(model, torch::optim::LBFGS(model->parameters(), options), data);
  expect_weights_of(expected, model);
}

TEST(Training, MatchesOneProcessWithAShardedOptimizer) {
  const Regression data(49);
  const auto expected = perceptron(0);
  PlainLoop().run(expected, torch::optim::AdamW(expected->parameters(), 0.01), data);
  const auto check = [&]<class Optimizer>(std::type_identity<Optimizer> /*type*/) {
    const auto model = perceptron(rank());
    auto optimizer = dist::auto_optim(Optimizer(model->parameters(), 0.01), {.shard_state = true});
    train_two_epochs(model, std::move(optimizer), data);
    expect_weights_of(expected, model);
    const size_t held = optimizer.state().size();  // NOLINT(bugprone-use-after-move): only lent.
    EXPECT_LT(held, 6);
    EXPECT_EQ(dist::all_reduce(held), 6);
  };
  check(std::type_identity<torch::optim::AdamW>());
  check(std::type_identity<fs::AdamW>());
}

// With four ranks, two have no sample in the last batch.
TEST(Training, MatchesOneProcessWithSynchronizedBatchNorm) {
  const Regression data(38);
  const auto normalized = [](int64_t seed) {
    torch::manual_seed(seed);
    nn::Sequential model(nn::Linear(6, 8), nn::Unflatten(1, std::vector<int64_t>{2, 4}),
                         nn::BatchNorm1d(2), nn::Tanh(), nn::Flatten(), nn::Linear(8, 3));
    model->to(device());
    return model;
  };
  for (const int64_t window : {1, 2}) {
    const auto expected = normalized(0);
    PlainLoop{.window = window}.run(expected, with_momentum(expected), data);
    const auto model = dist::auto_model(normalized(rank()), {.device = device(), .sync_bn = true});
    train_two_epochs(model, with_momentum(model), data, {.gradient_accumulation_steps = window});
    expect_weights_of(expected, model);
  }
}

TEST(Training, MatchesOneProcessInALoopOfOnesOwn) {
  const Regression data(49);
  const auto expected = perceptron(0, 512);
  PlainLoop().run(expected, with_momentum(expected), data);

  auto model = dist::auto_model(perceptron(rank(), 512), {.device = device()});
  auto optimizer = with_momentum(model);
  auto loader = dist::auto_dataloader(fs::TensorLoader(data.x, data.y, {.batch_size = 12}));
  for (int epoch = 0; epoch < 2; ++epoch) {
    for (const auto& batch : loader) {
      optimizer.zero_grad();
      torch::mse_loss(model->forward(batch.data), batch.target).backward();
      optimizer.step();
    }
  }
  expect_weights_of(expected, model);
}

/// Three parameters, of which each is a bucket or ends one.
struct Buckets {
  static at::Tensor parameter() { return torch::zeros({300'000}).to(device()).requires_grad_(); }
  static void expect_gradient(const at::Tensor& parameter, double value) {
    EXPECT_TRUE(close(parameter.grad(), torch::full({300'000}, value)));
  }

  at::Tensor first = parameter(), second = parameter(), third = parameter();
  torch::optim::SGD optimizer{{first, second, third}, 1.0};
  fs::GradientAccumulator accumulator{optimizer, {.across_ranks = true}};
};

TEST(Reduction, TakesParametersThatSomeRanksOrAllLeaveUnused) {
  Buckets all;
  all.accumulator.backward(rank() == 1 ? all.first.sum() + all.third.sum() : all.first.sum());
  all.accumulator.close();
  Buckets::expect_gradient(all.first, 1);
  EXPECT_FALSE(all.second.grad().defined());
  Buckets::expect_gradient(all.third, 1.0 / ranks());
}

TEST(Reduction, TakesGradientsThatNoHookAnnounced) {
  Buckets all;
  all.accumulator.backward(all.first.sum());
  all.third.mutable_grad() = torch::full_like(all.third, 2 * rank());
  all.accumulator.close();
  Buckets::expect_gradient(all.third, ranks() - 1);
}

TEST(Reduction, SendsABucketAgainIfItChangedOnItsWay) {
  Buckets all;
  const at::Tensor early = all.first * 1;
  early.register_hook([&](const at::Tensor& /*gradient*/) {
    const at::AutoGradMode with_grad(true);
    if (rank() == 1) all.third.sum().backward();
  });
  const at::Tensor loss = early.sum();
  all.accumulator.backward(loss + all.third.sum());
  all.accumulator.close();
  Buckets::expect_gradient(all.third, 1 + 1.0 / ranks());
}

TEST(Reduction, TakesAParameterThatIsThawedLater) {
  const auto model = std::make_shared<nn::Module>();
  const at::Tensor trained = model->register_parameter("trained", column({0}));
  const at::Tensor frozen = model->register_parameter("frozen", column({0}), false);
  dist::auto_model(model, {.device = device()});
  ((trained + frozen) * 2 * rank()).sum().backward();
  EXPECT_FLOAT_EQ(trained.grad().item<float>(), ranks() - 1);
  EXPECT_FALSE(frozen.grad().defined());

  frozen.requires_grad_();
  (frozen * 2 * rank()).sum().backward();
  EXPECT_FLOAT_EQ(frozen.grad().item<float>(), ranks() - 1);
}

TEST(Training, GivesAllRanksTheFirstOnesWeightsOfALayerThatAHandlerAdds) {
  const Regression data(24);
  auto model = perceptron(0);
  fs::SGD optimizer(model->parameters(), 0.1);
  auto trainer = fs::create_supervised_trainer(model, optimizer, torch::nn::MSELoss());
  const torch::nn::Linear added(3, 3);
  trainer.on(fs::events::iteration_completed.once(1), [&] {
    added.ptr()->reset_parameters();
    EXPECT_FALSE(is_same_on_all_ranks(added->weight));
    added.ptr()->to(device());
    model->push_back(added);
    optimizer.add_param_group({added->parameters()});
  });
  trainer.run(fs::TensorLoader(data.x, data.y, {.batch_size = 8}));
  EXPECT_TRUE(added->weight.grad().defined());
  for (const at::Tensor& parameter : model->parameters())
    EXPECT_TRUE(is_same_on_all_ranks(parameter));
}

TEST(Training, GivesEachRankRandomNumbersOfItsOwn) {
  for (int run = 0; run < 2; ++run) {
    torch::manual_seed(1);
    OneWeight().trainer.run(batches_of({{1}}));
    const at::Tensor draws = dist::all_gather(torch::rand({1}, device())).cpu();
    EXPECT_EQ(std::get<0>(at::_unique(draws)).numel(), ranks());
  }
}

TEST(Training, RefusesLoadersOfUnequalLengths) {
  const at::Tensor x = column(std::vector<float>(rank() == 1 ? 7 : 8, 1));
  EXPECT_THAT(error_of([&] { OneWeight().trainer.run(fs::TensorLoader(x, x, {.batch_size = 4})); }),
              HasSubstr("Sharding::never"));
}

}  // namespace
