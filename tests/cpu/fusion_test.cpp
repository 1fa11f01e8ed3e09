// The fused loops of a replay, against LibTorch's operators.

#include <random>

#include "firesteel/train/predictor.h"
#include "tests/cpu/against_libtorch.h"

namespace firesteel::testing {
namespace {

using Given = const Tensors&;

struct NamedFormula {
  const char* name;
  Formula formula;
};

#define FORMULA(expression)                        \
  NamedFormula {                                   \
    #expression, [](Given t) -> at::Tensor {       \
      [[maybe_unused]] const at::Tensor& a = t[0]; \
      [[maybe_unused]] const at::Tensor& b = t[1]; \
      return expression;                           \
    }                                              \
  }

std::vector<NamedFormula> elementwise_formulas() {
  return {FORMULA(at::add(a, b, 3)),
          FORMULA(at::sub(a, b, 2)),
          FORMULA(2 - a),
          FORMULA(a * b),
          FORMULA(a / b),
          FORMULA(a / 3),
          FORMULA(-a),
          FORMULA(a.reciprocal()),
          FORMULA(a.rsqrt()),
          FORMULA(a.sqrt()),
          FORMULA(a.pow(2)),
          FORMULA(a.pow(3)),
          FORMULA(a.pow(-1)),
          FORMULA(a.pow(0.5)),
          FORMULA(a.abs()),
          FORMULA(a.floor()),
          FORMULA(a.ceil()),
          FORMULA(a.round()),
          FORMULA(a.sign()),
          FORMULA(a.exp()),
          FORMULA(a.expm1()),
          FORMULA(a.log()),
          FORMULA(a.log1p()),
          FORMULA(a.sin()),
          FORMULA(a.cos()),
          FORMULA(a.erf()),
          FORMULA(a.tanh()),
          FORMULA(a.sigmoid()),
          FORMULA(a.relu()),
          FORMULA(at::silu(a)),
          FORMULA(at::gelu(a, "tanh") + 1),
          FORMULA(at::mish(a)),
          FORMULA(at::log_sigmoid(a)),
          FORMULA(at::glu(at::cat({a, b}))),
          FORMULA(at::leaky_relu(a, 0.2)),
          FORMULA(at::elu(a, 2)),
          FORMULA(at::selu(a)),
          FORMULA(torch::nn::functional::elu(a * 1, torch::nn::ELUOptions().inplace(true))),
          FORMULA(at::softplus(a, 2, 10)),
          FORMULA(at::hardtanh(a, -1, 3)),
          FORMULA(at::hardsigmoid(a)),
          FORMULA(at::hardswish(a)),
          FORMULA(at::threshold(a, 1, 7)),
          FORMULA(at::maximum(a, b)),
          FORMULA(at::minimum(a, b)),
          FORMULA(a.clamp(-1, 3)),
          FORMULA(a.clamp_min(1)),
          FORMULA(at::clamp(a, {}, b)),
          FORMULA(at::lerp(a, b, 0.25)),
          FORMULA(at::lerp(a, b, 0.75)),
          FORMULA(at::addcmul(a, a, b, 2)),
          FORMULA(at::addcdiv(a, a, b, 2)),
          FORMULA(at::where(a < b, a, b)),
          FORMULA(a.masked_fill((a >= b).logical_and(b != 1), 5)),
          FORMULA(a * ((a <= 1) | ~(a == b) | a.isnan())),
          FORMULA(a * b.to(at::kBool)),
          FORMULA(at::mse_loss(a, b, at::Reduction::None))};
}

/// The names of the operators that a replay of the formula's step leaves to LibTorch.
std::set<std::string> left_to_libtorch(const Formula& formula, const Tensors& operands) {
  auto trainer = trainer_of(formula, operands, {.capture = true});
  const at::Tensor weights = torch::ones_like(formula(operands));
  trainer.step({weights, weights});
  std::set<std::string> names = operators_called_by([&] { trainer.step({weights, weights}); });
  std::erase_if(names, [](const std::string& name) {
    return name == "aten::add_" || name == "aten::detach";  // The optimizer's, after the replay.
  });
  return names;
}

// Every pair of these values, in whole vectors, since LibTorch's loop over the rest of a row treats
// some NaN differently.
Tensors pairs_of_special_values() {
  const at::Tensor some = at::tensor({0.F, 1e-42F, 1e-30F, 1e-6F, 0.3F, 0.5F, 1.F, 2.5F, 3.F, 11.F,
                                      87.5F, 95.F, 2e5F, 1e15F, INFINITY});
  const at::Tensor values = at::cat({some, -some, at::tensor({NAN, 1.5F})});
  return {values.repeat(values.numel()), values.repeat_interleave(values.numel())};
}

::testing::AssertionResult agrees(const at::Tensor& actual, const at::Tensor& expected,
                                  const Tensors& operands, double absolute) {
  const at::Tensor wrong = at::isclose(actual, expected, 4e-6, absolute, true).logical_not();
  if (!wrong.any().item<bool>()) return ::testing::AssertionSuccess();
  const auto i = wrong.nonzero()[0].item<int64_t>();
  return ::testing::AssertionFailure()
         << wrong.sum().item() << " differ; of " << operands[0][i].item() << " and "
         << operands[1][i].item() << " it is " << actual[i].item() << ", not "
         << expected[i].item();
}

TEST(Fusion, EachOperatorTreatsLargeTinyAndMissingValuesAsLibTorchDoes) {
  for (const auto& [name, formula] : elementwise_formulas()) {
    SCOPED_TRACE(name);
    const Tensors ours = pairs_of_special_values();
    const Tensors theirs{ours[0].clone().requires_grad_(), ours[1].clone().requires_grad_()};
    const at::Tensor expected = formula(theirs);
    expected.sum().backward();
    auto trainer = trainer_of(formula, ours, {.capture = true});
    // Before the optimizer, which would write NaN to the operands.
    trainer.on(events::gradients_ready, [&] {
      for (const int i : {0, 1}) {
        if (theirs[i].grad().defined()) {
          EXPECT_TRUE(agrees(ours[i].grad(), theirs[i].grad(), theirs, 2e-6)) << "gradient " << i;
        }
      }
    });
    const at::Tensor weights = torch::ones_like(expected);
    trainer.step({weights, weights});
    EXPECT_TRUE(agrees(trainer.state().output.y_pred, expected.detach(), theirs, 1e-30));
  }
}

TEST(Fusion, NoElementwiseOperatorIsLeftToLibTorch) {
  if (!has_kernels()) GTEST_SKIP() << "this processor has none of the kernels";
  for (const auto& [name, formula] : elementwise_formulas()) {
    EXPECT_THAT(left_to_libtorch(formula, {randn({40}), randn({40})}), ::testing::IsEmpty())
        << name;
  }
  EXPECT_THAT(left_to_libtorch([](Given t) { return t[0].cumsum(0); }, {randn({4})}),
              ::testing::Contains("aten::cumsum"));
}

// docs/speed.md states these bounds.
TEST(Fusion, FunctionsAreWithinAFewUnitsInTheLastPlace) {
  for (const auto& [name, formula] :
       {FORMULA(a.exp()), FORMULA(a.expm1()), FORMULA(a.abs().log()), FORMULA(a.abs().log1p()),
        FORMULA(a.sin()), FORMULA(a.cos()), FORMULA(a.erf()), FORMULA(a.tanh()),
        FORMULA(a.sigmoid()), FORMULA(at::silu(a))}) {
    const at::Tensor x = at::cat({at::linspace(-80, 80, 100'001), at::linspace(-2, 2, 100'001),
                                  at::logspace(-30, 1, 10'000)});
    const at::Tensor exact = formula({x.to(at::kDouble), x});
    auto trainer = trainer_of(formula, {x, x.clone()}, {.capture = true});
    trainer.step({x.detach(), x.detach() * 0});
    EXPECT_TRUE(close(trainer.state().output.y_pred.to(at::kDouble), exact, 5e-7, 1e-36)) << name;
  }
}

TEST_P(Kernels, ReductionsAndLosses) {
  for (const auto& sizes :
       std::vector<std::vector<int64_t>>{{3, 1, 5}, {4, 300, 7}, {9, 11, 1100}}) {
    for (const auto& [name, formula] :
         {FORMULA(a.sum(0)),
          FORMULA((a * b).sum(1, true)),
          FORMULA(a.mean(-1)),
          FORMULA((a + b).mean({0, 2})),
          FORMULA(a.transpose(0, 2).sum({0, 1})),
          FORMULA(a.mean()),
          FORMULA(a.amax(1) + b.amin(1)),
          FORMULA(a * a.detach().max() * b.detach().min()),
          FORMULA(a.amax(2)),
          FORMULA(a.var(2)),
          FORMULA(std::get<1>(at::var_mean(a, {0, 2}, false)) * a.var()),
          FORMULA(a.logsumexp({0, 1})),
          FORMULA(at::linalg_vector_norm(a, 2, 2)),
          FORMULA(at::linalg_vector_norm(a, 1, 0)),
          FORMULA(at::mse_loss(a, b)),
          FORMULA(at::smooth_l1_loss(a, b, at::Reduction::Sum, 0.5)),
          FORMULA(at::huber_loss(a, b, at::Reduction::None, 2)),
          FORMULA(at::binary_cross_entropy_with_logits(a, b.sigmoid(), b.detach().abs(),
                                                       b.detach()[0][0].abs())),
          FORMULA(at::prelu(a, b.select(0, 0).select(1, 0))),
          FORMULA(a.repeat({2, 1, 1, 3})),
          FORMULA(at::pow(2, a)),
          FORMULA(a[0].mv(b[0][0]) * a[0][0].dot(b[1][0])),
          FORMULA(at::baddbmm(b.select(2, 0).unsqueeze(1), a, b.transpose(1, 2), 2, 0.5)),
          FORMULA(at::constant_pad_nd(a, {1, 2, 0, 1}, 3)),
          FORMULA(a.slice(2, -4, 100, 2).sum(2) + a.select(2, -1))}) {
      SCOPED_TRACE(name);
      const Tensors operands{randn(sizes), randn(sizes)};
      expect_right_with([&](Given t) { return formula(t) + 0 * t[1].sum(); }, operands, true);
    }
  }
}

TEST_P(Kernels, ALongSumOfEqualTermsDoesNotDrift) {
  for (const int64_t columns : {1, 3, 2000}) {
    expect_right_with([](Given t) { return t[0].sum(0); },
                      {torch::full({4'000'000 / columns, columns}, 0.1)}, true);
  }
}

TEST_P(Kernels, ReductionsPassOnInfinityAndNan) {
  const at::Tensor x = randn({4, 700});
  x[0][650] = NAN;
  x[1][3] = INFINITY;
  x[2] = -INFINITY;
  for (const auto& [name, formula] :
       {FORMULA(a.sum(1)), FORMULA(a.amax(1)), FORMULA(a.amin(1)), FORMULA(a.amax(0)),
        FORMULA(a.logsumexp(1)), FORMULA(a.var(1)), FORMULA(a.max()),
        FORMULA(at::batch_norm(a.t(), {}, {}, {}, {}, true, 0.1, 1e-5, false))}) {
    const at::Tensor expected = formula({x, x});
    auto trainer = trainer_of(formula, {x.clone(), x.clone()}, {.capture = true});
    trainer.step({expected, expected});
    EXPECT_TRUE(at::allclose(trainer.state().output.y_pred, expected, 1e-5, 1e-5, true)) << name;
  }
}

TEST_P(Kernels, VariancesOfEqualAndOfHugeValues) {
  at::Tensor spike = randn({4, 16, 48, 48});
  spike[0][0][0][0] = 1e23;
  for (const auto& [named, x] : std::vector<std::pair<NamedFormula, at::Tensor>>{
           {FORMULA(a.var(1)), torch::full({4, 2304}, 1e6 + 0.3)},
           {FORMULA(a.var(1) / 1e36), randn({4, 2304}) * 1e18},
           {FORMULA(at::smooth_l1_loss_backward(a, a, b, at::Reduction::None, 0).detach() * a),
            randn({64})},
           {FORMULA(at::batch_norm(a, {}, {}, {}, {}, true, 0.1, 1e-5, false)), spike}}) {
    const at::Tensor expected = named.formula({x, x});
    for (const bool capture : {false, true}) {
      auto trainer = trainer_of(named.formula, {x.clone(), x.clone()}, {.capture = capture});
      trainer.step({expected, expected * 0});
      EXPECT_TRUE(close(trainer.state().output.y_pred, expected, 1e-4, 1e-5)) << named.name;
    }
  }
}

TEST(Fusion, ABadIndexInAReplayThrowsWhatLibTorchThrows) {
  const at::Tensor indices = torch::zeros({3}, at::kLong);
  const Predictor look_up(
      [table = randn({5, 2})](const at::Tensor& x) { return at::embedding(table, x); },
      {.capture = true});
  look_up(indices);
  EXPECT_THROW(look_up(indices + 5), c10::IndexError);
}

TEST_P(Kernels, BatchNormAndGroupNormInEveryLayout) {
  for (const at::Tensor& in :
       {randn({3, 6}), randn({5, 6, 7}), randn({33, 12, 9, 11}), image({33, 12, 9, 11}),
        image({1, 24, 40, 41}), randn({2, 6, 3, 4, 5}), randn({18, 9, 70}).permute({1, 0, 2})}) {
    const int64_t channels = in.size(1);
    const Tensors operands{in + 5, randn({channels}), randn({channels})};
    const at::Tensor mean = randn({channels});
    const at::Tensor variance = torch::rand({channels}) + 0.5;
    expect_right([](Given t) { return at::silu(at::group_norm(t[0], 3, t[1], t[2], 0.01)); },
                 operands);
    expect_right([](Given t) { return at::group_norm(t[0], 1); }, {operands[0]});
    for (const bool trains : {true, false}) {
      expect_right(
          [&](Given t) {
            at::Tensor running = at::stack({mean, variance}).to(t[0].dtype());
            const at::Tensor out = at::batch_norm(t[0], t[1], t[2], running[0].clone(),
                                                  running[1].clone(), trains, 0.2, 0.01, false);
            return out.tanh() + t[0];
          },
          operands);
    }
  }
}

TEST_P(Kernels, BatchNormUpdatesItsStatistics) {
  for (const bool capture : {false, true}) {
    const at::Tensor in = 1000 + randn({40, 5, 31, 9});
    const Tensors ours{randn({5}), torch::rand({5})};
    const Tensors exact{ours[0].to(at::kDouble), ours[1].to(at::kDouble)};
    const auto norm = [](const at::Tensor& x, Given running) {
      return at::batch_norm(x, {}, {}, running[0], running[1], true, 0.3, 1e-5, false);
    };
    auto trainer =
        trainer_of([&](Given t) { return norm(t[0], ours); }, {in}, {.capture = capture});
    for (int step = 0; step < 2; ++step) {
      trainer.step({in.detach(), in.detach()});
      norm(in.detach().to(at::kDouble), exact);
    }
    for (const int i : {0, 1}) EXPECT_TRUE(matches(ours[i], exact[i]));
  }
}

/// A random chain of operators over tensors of one shape, with views, broadcasts, reductions,
/// products, and writes in place to parts of earlier results.
at::Tensor random_chain(uint32_t seed, const Tensors& operands) {
  std::mt19937 random(seed);
  Tensors made = operands;
  const auto pick = [&] {
    return made[made.size() - 1 - random() % std::min<size_t>(made.size(), 6)];
  };
  const auto shape = operands[0].sizes();
  for (size_t i = 0, count = 4 + random() % 20; i < count; ++i) {
    const at::Tensor a = pick();
    const at::Tensor b = pick();
    const int64_t axis = random() % 3;
    const int64_t size = shape[axis];
    const int64_t half = size / 2;
    const auto written = [&](const auto& write) {
      at::Tensor copy = a + 1;
      const at::Tensor before = copy * 0.5;
      write(copy);
      return copy - before;
    };
    const std::vector<std::function<at::Tensor()>> kinds{
        [&] { return (a + b) * 0.5; },
        [&] { return (a * b).tanh(); },
        [&] { return a - a.mean(axis, true); },
        [&] { return a * (b.square().mean({axis, (axis + 1) % 3}, true) + 1).rsqrt(); },
        [&] { return a * b.select(axis, half).unsqueeze(axis).sigmoid(); },
        [&] { return at::cat({-a.slice(axis, half), b.slice(axis, 0, half)}, axis); },
        [&] { return a.transpose(axis, 2).contiguous().transpose(axis, 2) - b.sin(); },
        [&] { return (a.transpose(0, axis).flatten() * 0.7).view(shape) + b.cos(); },
        [&] { return at::where(operands[0].detach() > 0, a, b * 0.5); },
        [&] {
          return at::matmul(a, operands[1][0].t().mm(operands[1][0]) / (shape[1] * shape[2]));
        },
        [&] { return a.sum(axis, true).expand(shape) / size; },
        [&] { return a.logsumexp(axis, true) * 0.3 - b; },
        [&] { return written([&](at::Tensor& it) { it.add_(b).mul_(0.5); }); },
        [&] { return written([&](at::Tensor& it) { it.slice(axis, 0, size, 2).mul_(-1); }); },
        [&] {
          return written([&](at::Tensor& it) { it.select(axis, half).copy_(b.sum(axis) / size); });
        },
        [&] {
          return written([&](at::Tensor& it) {
            const at::Tensor first = it.narrow(axis, 0, half).clone();
            it.narrow(axis, 0, half).copy_(it.narrow(axis, half, half) * 1);
            it.narrow(axis, half, half).copy_(first);
          });
        }};
    made.push_back(kinds[random() % kinds.size()]());
  }
  return made.back() + pick() + 0.1 * (operands[0] + operands[1] + operands[2]);
}

void expect_chains_right(uint32_t first_seed, uint32_t count) {
  constexpr std::array<int64_t, 10> kSizes{1, 2, 3, 4, 6, 16, 17, 24, 40, 300};
  for (uint32_t seed = first_seed; seed < first_seed + count; ++seed) {
    SCOPED_TRACE(::testing::Message() << "seed " << seed);
    std::mt19937 random(seed);
    const auto size = [&](size_t choices) { return kSizes[random() % choices]; };
    const std::array sizes{size(6), size(9), size(10)};
    const Tensors operands{randn(sizes), randn(sizes),
                           randn({sizes[2], sizes[0], sizes[1]}).permute({1, 2, 0})};
    expect_right_with([=](Given t) { return random_chain(seed, t); }, operands, true);
  }
}

TEST_P(Kernels, RandomChains) { expect_chains_right(100 * GetParam(), 100); }
TEST(SlowFusion, RandomChains) { expect_chains_right(1000, 3000); }

}  // namespace
}  // namespace firesteel::testing
