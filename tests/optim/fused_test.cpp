#include "firesteel/optim/fused.h"

#include "firesteel/devices/device.h"
#include "firesteel/optim/clip.h"
#include "tests/optim/oracle.h"

namespace {

using fs::testing::close;
using torch::Tensor;

Tensor parameter(const Tensor& values) {
  return values.to(fs::testing::device(), values.dtype(), false, true).requires_grad_();
}

// Two groups, a transposed parameter, and one whose first gradient comes late.
template <class Optimizer, class Options>
Tensor solve(const Options& options) {
  const Tensor matrix = parameter(torch::arange(6.0).cos().reshape({2, 3}).t());
  const Tensor vector = parameter(torch::arange(3.0).sin());
  const Tensor late = parameter(torch::ones({1}));
  std::vector<torch::optim::OptimizerParamGroup> groups{std::vector{matrix, late}};
  groups.emplace_back(std::vector{vector}, std::make_unique<Options>(Options(options).lr(0.02)));
  Optimizer optimizer(groups, options);
  for (int step = 0; step < 8; ++step) {
    optimizer.zero_grad();
    const Tensor loss = (vector.matmul(matrix) - step).square().sum() / 10;
    (step >= 3 ? loss + late.square().sum() : loss).backward();
    optimizer.step();
    fs::sync(fs::testing::device());
  }
  return torch::cat({matrix.flatten(), vector, late});
}

using FusedOptimizers = fs::testing::WithPython;

TEST_F(FusedOptimizers, MatchPython) {
  const auto check = expect_as_in_python;
  check("sgd", solve<fs::SGD>(fs::SGDOptions(0.1)));
  check("sgd momentum",
        solve<fs::SGD>(fs::SGDOptions(0.1).momentum(0.9).dampening(0.2).weight_decay(0.1)));
  check("sgd nesterov", solve<fs::SGD>(fs::SGDOptions(0.1).momentum(0.8).nesterov(true)));
  check("adam", solve<fs::Adam>(fs::AdamOptions(0.1)));
  check("adam amsgrad",
        solve<fs::Adam>(fs::AdamOptions(0.1).amsgrad(true).weight_decay(0.1).betas({0.8, 0.5})));
  check("adamw", solve<fs::AdamW>(fs::AdamWOptions(0.1)));
  check("adamw", solve<torch::optim::AdamW>(fs::AdamWOptions(0.1)));
  check("adamw amsgrad",
        solve<fs::AdamW>(fs::AdamWOptions(0.1).amsgrad(true).weight_decay(0.3).eps(0.01)));
  check("adagrad", solve<fs::Adagrad>(fs::AdagradOptions(0.1)));
  check(
      "adagrad decay",
      solve<fs::Adagrad>(
          fs::AdagradOptions(0.1).lr_decay(0.1).weight_decay(0.1).initial_accumulator_value(0.5)));
  EXPECT_THAT(fs::xla_report().fallbacks, testing::IsEmpty());
}

TEST(Fused, StateFollowsAModelThatMoves) {
  torch::nn::Linear model(torch::nn::LinearOptions(1, 1).bias(false));
  torch::nn::init::zeros_(model->weight);
  fs::SGD optimizer(model->parameters(), fs::SGDOptions(1).momentum(0.5));
  for (const torch::Device device :
       {torch::Device(torch::kCPU), fs::testing::device(), torch::Device(torch::kCPU)}) {
    optimizer.zero_grad();
    model->to(device);
    model->weight.sum().backward();
    optimizer.step();
  }
  EXPECT_EQ(model->weight.item<double>(), -(1 + 1.5 + 1.75));
}

TEST(Clip, MatchesLibTorchAndReadsNothing) {
  for (const double order : {1.0, 2.0, std::numeric_limits<double>::infinity()}) {
    std::vector<Tensor> ours;
    std::vector<Tensor> stock;
    for (const int64_t size : {3, 5}) {
      stock.push_back(torch::zeros({size}, torch::requires_grad()));
      stock.back().mutable_grad() = torch::randn({size});
      ours.push_back(parameter(torch::zeros({size})));
      ours.back().mutable_grad() = stock.back().grad().clone().to(fs::testing::device());
    }
    const int64_t reads = fs::xla_report().transfers_to_host;
    const Tensor norm = fs::clip_grad_norm(ours, 0.5, order);
    EXPECT_EQ(fs::xla_report().transfers_to_host, reads);
    EXPECT_NEAR(norm.item<double>(), torch::nn::utils::clip_grad_norm_(stock, 0.5, order), 1e-5);
    for (size_t i = 0; i < ours.size(); ++i) EXPECT_TRUE(close(ours[i].grad(), stock[i].grad()));
  }
}

}  // namespace
