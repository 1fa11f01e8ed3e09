#include <ATen/CPUGeneratorImpl.h>

#include "tests/xla/compare.h"

namespace {

using torch::Tensor;

constexpr int64_t kDraws = 20000;

// The two-sample Kolmogorov-Smirnov statistic.
double distance_between(const Tensor& a, const Tensor& b) {
  const Tensor first = std::get<0>(a.flatten().to(torch::kDouble).sort());
  const Tensor second = std::get<0>(b.flatten().to(torch::kDouble).sort());
  const Tensor all = torch::cat({first, second});
  const auto share_below = [&](const Tensor& sorted) {
    return torch::searchsorted(sorted, all, false, true) / sorted.numel();
  };
  return (share_below(first) - share_below(second)).abs().max().item<double>();
}

TEST(Random, DistributionsMatchTheCpus) {
  using Draw = Tensor (*)(const Tensor& ones);
  const std::vector<std::pair<const char*, Draw>> draws{
      {"uniform", [](const Tensor& x) { return x.clone().uniform_(-2, 3); }},
      {"uniform double", [](const Tensor& x) { return torch::rand_like(x, torch::kDouble); }},
      {"uniform bfloat16", [](const Tensor& x) { return torch::rand_like(x, torch::kBFloat16); }},
      {"normal", [](const Tensor& x) { return x.clone().normal_(1, 2); }},
      {"normal of tensors", [](const Tensor& x) { return at::normal(x, 3 * x); }},
      {"log normal", [](const Tensor& x) { return x.clone().log_normal_(0.5, 0.7); }},
      {"exponential", [](const Tensor& x) { return x.clone().exponential_(3); }},
      {"cauchy", [](const Tensor& x) { return x.clone().cauchy_(1, 2); }},
      {"geometric", [](const Tensor& x) { return x.clone().geometric_(0.3); }},
      {"bernoulli", [](const Tensor& x) { return torch::bernoulli(0.2 * x); }},
      {"integers", [](const Tensor& x) { return torch::randint_like(x, -3, 4, torch::kLong); }},
      {"dropout", [](const Tensor& x) { return torch::dropout(x, 0.75, true); }},
      {"native dropout",
       [](const Tensor& x) { return std::get<0>(torch::native_dropout(x, 0.75, true)); }},
      {"rrelu", [](const Tensor& x) { return torch::rrelu(-x, 0.1, 0.6, true); }},
      {"permutation", [](const Tensor& x) { return torch::randperm(kDraws, x.device()).diff(); }},
      {"categories",
       [](const Tensor& x) { return torch::arange(4, x.options()).multinomial(kDraws, true); }},
      {"second category",
       [](const Tensor& x) {
         return x.outer(torch::arange(4, x.options())).multinomial(2).select(1, 1);
       }},
      {"small poisson", [](const Tensor& x) { return torch::poisson(2.5 * x); }},
      {"large poisson", [](const Tensor& x) { return torch::poisson(30 * x); }},
      {"small binomial", [](const Tensor& x) { return torch::binomial(9 * x, 0.8 * x); }},
      {"large binomial", [](const Tensor& x) { return torch::binomial(200 * x, 0.3 * x); }},
      {"small gamma", [](const Tensor& x) { return torch::_standard_gamma(0.4 * x); }},
      {"large gamma", [](const Tensor& x) { return torch::_standard_gamma(6 * x); }},
      {"dirichlet", [](const Tensor& x) {
         return torch::_sample_dirichlet(torch::stack({x / 2, 2 * x}, 1)).select(1, 0);
       }}};
  const fs::testing::XlaDelta delta;
  const Tensor ones = torch::ones({kDraws});
  for (const auto& [name, draw] : draws) {
    // Equal distributions pass 0.022 once in 8,000 seeds.
    EXPECT_LT(distance_between(draw(ones.to(fs::testing::device())).cpu(), draw(ones)), 0.022)
        << name;
  }
  EXPECT_THAT(delta.fallbacks(), testing::IsEmpty());
}

TEST(Random, FollowsTheSeedAndNeverRecompiles) {
  const auto draw = [] { return torch::randn({64}, fs::testing::device()).cpu(); };
  torch::manual_seed(1);
  const Tensor first = draw();
  const fs::testing::XlaDelta delta;
  at::Generator generator = at::detail::getDefaultCPUGenerator();
  const Tensor saved = generator.get_state();
  const Tensor second = draw();
  EXPECT_FALSE(second.eq(first).any().item<bool>());
  generator.set_state(saved);
  EXPECT_TRUE(draw().equal(second));
  torch::manual_seed(1);
  EXPECT_TRUE(draw().equal(first));
  EXPECT_TRUE(torch::randn({64}, at::detail::createCPUGenerator(1), fs::testing::device())
                  .cpu()
                  .equal(first));
  EXPECT_EQ(delta.compiles(), 0);
}

}  // namespace
