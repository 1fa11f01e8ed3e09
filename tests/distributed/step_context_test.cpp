// What one step, model or thread does leaves the others as they were.

#include <latch>
#include <thread>

#include "tests/distributed/helpers.h"

namespace {

using namespace fs::testing;
namespace nn = torch::nn;

TEST(StepContext, GradientsAreAveragedWhileAnotherThreadWorksAlone) {
  const auto model = std::make_shared<nn::Module>();
  const at::Tensor w = model->register_parameter("w", column({0}));
  dist::auto_model(model, {.device = device()});
  std::latch entered(1);
  std::latch trained(1);
  const std::jthread other([&] {
    dist::one_rank_only([&] {
      entered.count_down();
      trained.wait();
    })();
  });
  if (rank() == 0) entered.wait();
  const std::string error = error_of([&] { (w * 2 * rank()).sum().backward(); });
  trained.count_down();
  ASSERT_EQ(error, "(nothing was thrown)");
  EXPECT_FLOAT_EQ(w.grad().item<float>(), ranks() - 1);
}

nn::Sequential synchronized() {
  return dist::auto_model(nn::Sequential(nn::Linear(6, 3), nn::BatchNorm1d(3)),
                          {.device = device(), .sync_bn = true});
}

/// The forward passes that six steps of a captured trainer run.
int forward_passes_with_capture(nn::Sequential model) {
  const Regression data(72);
  int passes = 0;
  model->push_back(nn::Functional([&](const at::Tensor& x) { return ++passes, x; }));
  fs::create_supervised_trainer(model, torch::optim::SGD(model->parameters(), 0.01), nn::MSELoss(),
                                {.capture = true})
      .run(fs::TensorLoader(data.x, data.y, {.batch_size = 12}));
  EXPECT_TRUE(is_same_on_all_ranks(numbers_of(model)));
  return passes;
}

TEST(StepContext, SyncBnOnOneModelLeavesAnotherItsCapture) {
  const int before = forward_passes_with_capture(perceptron(0));
  EXPECT_LE(before, 2);
  const auto model = synchronized();
  EXPECT_EQ(forward_passes_with_capture(model), 6);
  EXPECT_EQ(forward_passes_with_capture(perceptron(0)), before);
}

// A bucket that has left holds the gradient as it was then.
bool first_bucket_leaves_during_backward() {
  const auto parameter = [] { return torch::zeros({300'000}).to(device()).requires_grad_(); };
  const at::Tensor first = parameter();
  const at::Tensor last = parameter();
  torch::optim::SGD optimizer({first, last}, 1.0);
  fs::GradientAccumulator accumulator(optimizer, {.across_ranks = true});
  accumulator.backward(first.sum() + last.sum());
  last.grad().zero_();
  accumulator.close();
  return last.grad()[0].item<float>() == 1;
}

TEST(StepContext, SyncBnOnOneModelLeavesAnotherItsOverlap) {
  if (device().is_xla()) GTEST_SKIP() << "on XLA no gradient leaves before the step's end";
  auto model = synchronized();
  const at::Tensor loss = model->forward(Regression(4).x).square().sum();
  loss.backward();
  EXPECT_TRUE(first_bucket_leaves_during_backward());
}

TEST(StepContext, RanksCountTheTokensThatAreNotIgnored) {
  for (const int64_t window : {1, 2}) {
    const at::Tensor bias = torch::zeros({2, 1}).to(device()).requires_grad_();
    const at::Tensor labels = rank() == 0   ? torch::tensor({{0, -100, -100}})
                              : rank() == 1 ? torch::tensor({{1, 1, 1}})
                                            : torch::tensor({{-100, -100, -100}});
    fs::create_supervised_trainer([&](const at::Tensor& x) { return x + bias; },
                                  torch::optim::SGD({bias}, 1.0), nn::CrossEntropyLoss(),
                                  {.gradient_accumulation_steps = window})
        .run(Batches(window, {torch::zeros({1, 2, 3}), labels}));
    EXPECT_TRUE(close(bias.flatten(), torch::tensor({-0.25F, 0.25F})));
  }
}

TEST(StepContext, RanksAddUpALossThatIsASum) {
  for (const int64_t window : {1, 2}) {
    const at::Tensor w = column({0}).requires_grad_();
    fs::create_supervised_trainer(
        [&](const at::Tensor& x) { return x * w; }, torch::optim::SGD({w}, 1.0),
        nn::MSELoss(nn::MSELossOptions(torch::kSum)), {.gradient_accumulation_steps = window})
        .run(Batches(window, {column({1}), column({1})}));
    EXPECT_FLOAT_EQ(w.item<float>(), 2 * window * ranks());
  }
}

struct Tied : nn::Module {
  at::Tensor forward(const at::Tensor& x) const { return x * encoder + x * decoder; }

  at::Tensor encoder = register_parameter("encoder", column({0}));
  at::Tensor decoder = register_parameter("decoder", encoder);
};

/// The gradient is 2 and the rate 1.
template <class Optimizer>
void expect_one_step_of_a_tied_weight(bool shard_state) {
  const auto weight_after = [&](const fs::TrainerOptions<>& options) {
    Tied model;
    auto optimizer =
        dist::auto_optim(Optimizer(model.parameters(), fs::SGDOptions(1).momentum(0.5)),
                         {.shard_state = shard_state});
    fs::create_supervised_trainer(
        model, optimizer,
        [](const at::Tensor& terms, const at::Tensor& /*y*/) { return terms.mean(); }, options)
        .run(batches_of({{1}}));
    EXPECT_EQ(dist::all_reduce(optimizer.state().size()), shard_state ? 1 : ranks());
    return model.encoder.item<double>();
  };
  EXPECT_NEAR(weight_after({}), -2, 1e-5);
  EXPECT_NEAR(weight_after({.clip_grad_norm = 1}), -1, 1e-5);
  EXPECT_NEAR(weight_after({.gradient_accumulation_steps = 4}), -2, 1e-5);
}

TEST(StepContext, ATiedWeightTakesOneStepAlsoWithShardedState) {
  for (const bool shard_state : {false, true}) {
    expect_one_step_of_a_tied_weight<fs::SGD>(shard_state);
    expect_one_step_of_a_tied_weight<torch::optim::SGD>(shard_state);
  }
}

template <class Optimizer>
void expect_small_sharded_steps_to_add_up() {
  const auto parameter = [] { return column({0.05}).to(torch::kBFloat16).requires_grad_(); };
  const std::vector weights{parameter(), parameter()};
  fs::create_supervised_trainer(
      [&](const at::Tensor& x) { return x * (weights[0] + weights[1]); },
      dist::auto_optim(Optimizer(weights, 2e-5), {.shard_state = true}),
      [](const at::Tensor& terms, const at::Tensor& /*y*/) { return terms.mean(); })
      .run(batches_of({{1}}), {.max_iters = 100});
  for (const at::Tensor& weight : weights) EXPECT_NEAR(weight.item<double>(), 0.048, 1.0 / 4096);
}

TEST(StepContext, SmallStepsAddUpInShardedBf16Weights) {
  expect_small_sharded_steps_to_add_up<fs::AdamW>();
  expect_small_sharded_steps_to_add_up<torch::optim::AdamW>();
}

/// The first step is the rate, in each real that has a gradient.
template <class Optimizer>
void expect_sharded_step_of_complex_and_sparse_gradients() {
  const at::Tensor complex = torch::zeros({1}, torch::kComplexFloat).to(device()).requires_grad_();
  const at::Tensor table = torch::zeros({ranks() + 1, 1}).to(device()).requires_grad_();
  const auto model = [&](const at::Tensor& x) {
    return torch::real(complex * c10::complex<double>(3, 4)) +
           torch::embedding(table, x.to(torch::kLong), -1, false, /*sparse=*/true);
  };
  fs::create_supervised_trainer(
      model, dist::auto_optim(Optimizer({complex, table}, 0.1), {.shard_state = true}),
      [](const at::Tensor& terms, const at::Tensor& /*y*/) { return terms.mean(); },
      {.amp_mode = fs::AmpMode::fp16})
      .run(batches_of({{static_cast<float>(rank())}}));
  EXPECT_TRUE(close(torch::view_as_real(complex)[0], torch::tensor({-0.1F, 0.1F})));
  EXPECT_TRUE(close(table.flatten(), (torch::arange(ranks() + 1) < ranks()) * -0.1));
}

TEST(StepContext, ComplexAndSparseGradientsAreSteppedWithShardedState) {
  if (device().is_xla()) GTEST_SKIP() << "the XLA device has no sparse tensors";
  expect_sharded_step_of_complex_and_sparse_gradients<fs::Adagrad>();
  expect_sharded_step_of_complex_and_sparse_gradients<torch::optim::Adagrad>();
}

}  // namespace
