// Firesteel's kernels, reached through the trainer, against LibTorch's in double precision.

#include <ATen/Version.h>
#include <torch/torch.h>

#include "firesteel/optim/fused.h"
#include "tests/cpu/against_libtorch.h"

namespace firesteel::testing {
namespace {

INSTANTIATE_TEST_SUITE_P(Threads, Kernels, ::testing::Values(1, 3),
                         ::testing::PrintToStringParamName());

TEST_P(Kernels, Products) {
  for (const auto& [m, k, n] : std::vector<std::array<int64_t, 3>>{{1, 1, 1},
                                                                   {2, 3, 4},
                                                                   {1, 70, 37},
                                                                   {2, 40, 21},
                                                                   {4, 5, 600},
                                                                   {50, 33, 1},
                                                                   {40, 17, 70},
                                                                   {33, 5, 64},
                                                                   {24, 2000, 50},
                                                                   {7, 9, 17},
                                                                   {13, 64, 10},
                                                                   {65, 300, 71},
                                                                   {601, 33, 130},
                                                                   {300, 270, 260}}) {
    expect_right([](const Tensors& t) { return at::mm(t[0], t[1]); },
                 {randn({m, k}), randn({k, n})});
    expect_right([](const Tensors& t) { return at::linear(t[0].t(), t[1], t[2]); },
                 {randn({k, m}), randn({n, k}), randn({n})});
    expect_right([](const Tensors& t) { return at::linear(t[0], t[1], t[2]); },
                 {randn({m, k}), randn({n, k}), randn({n})});
  }
  expect_right(
      [](const Tensors& t) { return at::mm(t[0].slice(1, 1, 20, 2), t[1].expand({10, 9})); },
      {randn({5, 20}), randn({10, 1})});
  expect_right([](const Tensors& t) { return at::addmm(t[0], t[1], t[2], 2, 3); },
               {randn({6}), randn({4, 5}), randn({5, 6})});
  for (const int64_t count : {1, 5}) {
    expect_right([](const Tensors& t) { return at::bmm(t[0], t[1].transpose(1, 2)); },
                 {randn({count, 70, 41}), randn({count, 90, 41})});
  }
}

TEST_P(Kernels, ProductsAndWhatFollowsThem) {
  const Tensors operands{randn({21, 19}), randn({19, 19}) / 4, randn({19})};
  const auto layer = [](const Tensors& t, const at::Tensor& x) {
    return at::linear(x, t[1], t[2]);
  };
  for (const Formula& formula : std::vector<Formula>{
           [=](const Tensors& t) { return layer(t, layer(t, t[0]).relu()); },
           [=](const Tensors& t) { return layer(t, (layer(t, t[0]) + t[0]).relu_()); },
           [](const Tensors& t) {
             const at::Tensor x = t[0].view({3, 7, 19});
             return (at::matmul(x, t[1]).add_(t[2]) + x).relu();
           },
           [](const Tensors& t) { return (at::mm(t[1], t[1]).t() + t[2]) * t[0][0]; },
           [=](const Tensors& t) { return t[0].clone().add_(layer(t, t[0])); },
           [=](const Tensors& t) { return at::add(t[0], layer(t, t[0]), 2); },
           [=](const Tensors& t) {
             const at::Tensor y = layer(t, t[0]);
             return y.relu() * y + y.t().sum(1);
           },
           [=](const Tensors& t) {
             const at::Tensor y = layer(t, t[0]);
             const at::Tensor later = layer(t, t[0] * 2);
             return layer(t, y + later) + (later + later);
           },
           [=](const Tensors& t) {
             const at::Tensor other = t[0].clone();
             const at::Tensor y = layer(t, t[0]);
             other.slice(0, 3, 9).mul_(3);
             return y + other;
           }}) {
    expect_right(formula, operands);
  }
}

TEST_P(Kernels, NarrowProductsAndWhatFollowsThem) {
  for (const auto& [rows, columns] : {std::pair(1, 40), {3, 37}, {30, 3}, {30, 4}}) {
    expect_right(
        [](const Tensors& t) {
          const at::Tensor y = at::addmm(t[3], t[0], t[1].t());
          return (at::linear(t[0], t[1], t[2]) + y).relu().mm(t[1]);
        },
        {randn({rows, 70}), randn({columns, 70}), randn({columns}), randn({rows, columns})});
  }
}

TEST_P(Kernels, ProductsThatShareAWeightSeeItChange) {
  expect_right(
      [](const Tensors& t) {
        at::Tensor weight = t[1].clone();
        at::Tensor x = t[0];
        for (int i = 0; i < 8; ++i) {
          x = (x + at::linear(x.detach(), weight.detach()) + at::linear(x, t[1])).tanh();
          if (i == 3) weight.mul_(-0.5);
        }
        return x;
      },
      {randn({9, 70}), randn({70, 70}) / 16});
}

TEST_P(Kernels, Elementwise) {
  for (const int64_t size : {3, 100'003}) {
    for (const Formula& formula : std::vector<Formula>{
             [](const Tensors& t) { return at::sub(t[0], t[1], 3) * t[0] - 2; },
             [](const Tensors& t) { return t[0] / (t[1] * t[1] + 1) / 3; },
             [](const Tensors& t) { return at::gelu(t[0]) + at::gelu(t[1], "tanh"); },
             [](const Tensors& t) { return at::silu(t[0]) + t[1].sigmoid(); },
             [](const Tensors& t) { return (t[0] * 40).sigmoid() + t[1].tanh() + t[1].relu(); }}) {
      expect_right(formula, {3 * randn({size}), 3 * randn({size})});
    }
  }
}

TEST_P(Kernels, Copies) {
  for (const Formula& formula : std::vector<Formula>{
           [](const Tensors& t) { return t[0].permute({3, 1, 0, 2}).contiguous() * 2; },
           [](const Tensors& t) { return at::cat({t[0], t[0].slice(2, 1, 9, 3) * 2}, -2); },
           [](const Tensors& t) { return at::stack(t[0].unbind(1), -1); },
           [](const Tensors& t) {
             return t[0].sum(at::IntArrayRef{0, 1}) + t[0].sum({1, 2}).sum();
           }}) {
    expect_right(formula, {randn({2, 3, 9, 5})});
    expect_right(formula, {randn({11, 17, 19, 37})});
  }
}

TEST_P(Kernels, Normalization) {
  for (const int64_t rows : {5, 1500}) {
    for (const int64_t width : {7, 48}) {
      const Tensors operands{randn({rows, width}) + 5, randn({width}), randn({width})};
      expect_right([=](const Tensors& t) { return at::layer_norm(t[0], {width}, t[1], t[2]); },
                   operands);
      expect_right([=](const Tensors& t) { return at::layer_norm(t[0], {width}); }, {operands[0]});
      expect_right(
          [](const Tensors& t) {
            return at::batch_norm(t[0], t[1], t[2], {}, {}, true, 0.1, 1e-5, false);
          },
          operands);
    }
  }
  expect_right(
      [](const Tensors& t) {
        return at::batch_norm(t[0], {}, {}, {}, {}, true, 0.1, 1e-5, false).relu();
      },
      {image({4, 19, 5, 6})});
}

TEST_P(Kernels, OthersOverLargeInputs) {
  const at::Tensor targets = torch::randint(48, {33});
  for (const double size : {3e4, 1e9, 1e15}) {
    SCOPED_TRACE(size);
    const auto large = [=] { return Tensors{size * randn({33, 48})}; };
    expect_finite([](const Tensors& t) { return t[0].softmax(1); }, large());
    expect_finite([](const Tensors& t) { return t[0].log_softmax(1); }, large());
    expect_finite([=](const Tensors& t) { return at::cross_entropy_loss(t[0], targets); }, large());
    expect_finite([](const Tensors& t) { return t[0].sigmoid(); }, large());
    expect_finite([](const Tensors& t) { return t[0].tanh(); }, large());
    expect_finite([](const Tensors& t) { return at::silu(t[0]); }, large());
    expect_finite([](const Tensors& t) { return at::gelu(t[0]); }, large());
    expect_finite([](const Tensors& t) { return at::gelu(t[0], "tanh"); }, large());
    expect_finite([](const Tensors& t) { return at::layer_norm(t[0], {48}); }, large());
    expect_finite(
        [](const Tensors& t) {
          return at::batch_norm(t[0], {}, {}, {}, {}, true, 0.1, 1e-5, false);
        },
        large());
  }
}

template <class Ours, class Theirs, class Options>
void expect_same_updates(const Options& options) {
  Tensors ours{randn({70'001}), image({3, 5, 2, 2}), randn({})};
  Tensors theirs;
  for (const at::Tensor& tensor : ours) {
    theirs.push_back(tensor.to(at::kDouble).set_requires_grad(true));
    tensor.set_requires_grad(true);
  }
  // The last parameter joins late, and so is at another step.
  int step = 0;
  const auto loss = [&](const Tensors& t) {
    const at::Tensor sum = (t[0] * t[0] + 1).log().sum() + (t[1] * 3).exp().sum();
    return step < 2 ? sum : sum + t[2] * t[2];
  };
  auto trainer = create_supervised_trainer(
      [&](const at::Tensor& /*x*/) { return loss(ours); }, Ours(ours, options),
      [](const at::Tensor& out, const at::Tensor& /*y*/) { return out; });
  Theirs optimizer(theirs, options);
  for (; step < 5; ++step) {
    trainer.step({ours[2].detach(), ours[2].detach()});
    optimizer.zero_grad();
    loss(theirs).backward();
    optimizer.step();
  }
  for (size_t i = 0; i < ours.size(); ++i) EXPECT_TRUE(matches(ours[i], theirs[i]));
}

TEST_P(Kernels, Adam) {
  expect_same_updates<AdamW, torch::optim::AdamW>(AdamWOptions(0.02).weight_decay(0.3).eps(1e-2));
  expect_same_updates<fs::Adam, torch::optim::Adam>(
      AdamOptions(0.02).weight_decay(0.3).betas({0.5, 0.9}).eps(1e-2));
}

TEST(TunedStep, WithoutItAStepHasLibTorchsBits) {
  const Tensors operands{randn({20, 300}), randn({300, 24})};
  const Formula product = [](const Tensors& t) { return at::mm(t[0], t[1]); };
  const at::Tensor before = product(operands);
  auto tuned = trainer_of(product, operands, {});
  tuned.on(events::gradients_ready, [&] { EXPECT_TRUE(product(operands).equal(before)); });
  tuned.step({before, before});
  for (const bool capture : {false, true}) {
    auto plain = trainer_of(product, operands, {.capture = capture, .tune_cpu = false});
    for (int step = 0; step < 2; ++step) plain.step({before, before});
    EXPECT_TRUE(plain.state().output.y_pred.equal(before));
  }
}

TEST(TunedStep, ProductsInHalfPrecisionRoundOnce) {
  if (at::get_cpu_capability() != "AVX2") GTEST_SKIP() << "only with AVX2 are they widened";
  const Formula formula = [](const Tensors& t) {
    return at::stack({at::mm(t[0], t[1]), at::addmm(t[2], t[0], t[1], 2),
                      at::bmm(t[0].unsqueeze(0), t[1].unsqueeze(0))[0]});
  };
  for (const at::ScalarType type : {at::kBFloat16, at::kHalf}) {
    // Whole numbers, whose sums float32 holds exactly.
    const auto whole = [&](at::IntArrayRef sizes) { return torch::randint(9, sizes).to(type); };
    const Tensors operands{whole({9, 300}), whole({300, 7}), whole({7})};
    const at::Tensor exact = formula({operands[0].to(at::kDouble), operands[1].to(at::kDouble),
                                      operands[2].to(at::kDouble)})
                                 .to(type);
    auto trainer = trainer_of(formula, operands, {});
    trainer.step({exact, exact * 0});
    EXPECT_TRUE(close(trainer.state().output.y_pred, exact, 0, 0));
  }
}

TEST(TunedStep, KeepsLibTorchsErrors) {
  auto trainer =
      trainer_of([](const Tensors& t) { return at::mm(t[0], t[0]); }, {randn({2, 3})}, {});
  EXPECT_THAT(error_of([&] { trainer.step({randn({1}), randn({1})}); }),
              ::testing::HasSubstr("cannot be multiplied"));
}

// The comparisons above would also hold if every rule declined.
TEST(TunedStep, AReplayOfCommonLayersCallsNoOperatorOfLibTorch) {
  if (!has_kernels()) GTEST_SKIP() << "this processor has none of the kernels";
  namespace nn = torch::nn;
  nn::Sequential model(nn::Conv2d(nn::Conv2dOptions(3, 32, 3)),
                       nn::BatchNorm2d(nn::BatchNorm2dOptions(32).track_running_stats(false)),
                       nn::ReLU(), nn::MaxPool2d(2), nn::Flatten(), nn::Linear(128, 16), nn::GELU(),
                       nn::LayerNorm(nn::LayerNormOptions({16})),
                       nn::Functional([](const at::Tensor& x) {
                         const at::Tensor heads = x.view({8, 1, 4, 4});
                         return at::scaled_dot_product_attention(heads, heads, heads).flatten(1);
                       }));
  auto trainer =
      create_supervised_trainer(model, AdamW(model->parameters()), nn::CrossEntropyLoss(),
                                {.capture = true, .channels_last = true});
  const torch::data::Example<> batch{image({8, 3, 6, 6}), torch::randint(16, {8})};
  const int threads = torch::get_num_threads();
  torch::set_num_threads(1);
  trainer.step(batch);
  const auto dispatched = operators_called_by([&] {
    trainer.step(batch);
    batch.data.neg();
  });
  torch::set_num_threads(threads);
  EXPECT_THAT(dispatched, ::testing::ElementsAre("aten::neg"));
}

}  // namespace
}  // namespace firesteel::testing
