// Attention on XLA, against LibTorch's on the CPU in float64.

#include <random>

#include "tests/xla/compare.h"

namespace {

using fs::testing::Tensors;
using torch::Tensor;

struct AttentionCase {
  Tensors inputs;  // The query, key and value, and perhaps a mask.
  bool is_causal = false;
  std::optional<double> scale{};
  bool is_grouped = false;

  // The result, and the gradient of each floating input.
  Tensors run(torch::Device device, torch::Dtype dtype) const {
    Tensors moved;
    Tensors floating;
    for (const Tensor& input : inputs) {
      moved.push_back(input.to(device, input.is_floating_point() ? dtype : input.scalar_type(),
                               false, /*copy=*/true));
      if (input.is_floating_point()) floating.push_back(moved.back().requires_grad_());
    }
    const auto mask = moved.size() > 3 ? std::optional(moved[3]) : std::nullopt;
    const Tensor y = torch::scaled_dot_product_attention(moved[0], moved[1], moved[2], mask, 0,
                                                         is_causal, scale, is_grouped);
    const Tensor slope = (torch::arange(y.numel()) % 5 - 2).view(y.sizes()).to(y.options());
    Tensors results = torch::autograd::grad({y}, floating, {slope});
    results.push_back(y);
    return results;
  }

  // The tolerance is a share of each result's greatest element.
  void expect_right(torch::Dtype dtype, double tolerance) const {
    const fs::testing::XlaDelta delta;
    const Tensors expected = run(torch::kCPU, torch::kDouble);
    const Tensors actual = run(fs::testing::device(), dtype);
    fs::sync(fs::testing::device());
    for (size_t i = 0; i < expected.size(); ++i) {
      EXPECT_EQ(actual[i].dtype(), dtype);
      EXPECT_TRUE(fs::testing::close(actual[i].cpu().to(torch::kDouble), expected[i], 0,
                                     tolerance * expected[i].abs().max().item<double>()))
          << "result " << i << " in " << dtype;
    }
    EXPECT_THAT(delta.fallbacks(), testing::IsEmpty());
  }
};

// Numbers that every floating dtype holds exactly.
Tensor eighths(at::IntArrayRef shape) { return torch::randint(-12, 13, shape, torch::kFloat) / 8; }

TEST(Attention, RandomCallsAgreeWithFloat64) {
  const std::array tolerances{std::pair(torch::kBFloat16, 2e-2), std::pair(torch::kHalf, 2e-3),
                              std::pair(torch::kFloat, 1e-5)};
  // The leading sizes of the query, the key and the value. The first three have grouped heads.
  const std::vector<std::array<std::vector<int64_t>, 3>> batches{
      {{{2, 6}, {2, 2}, {2, 2}}}, {{{2, 6}, {1, 3}, {2, 2}}},
      {{{4}, {2}, {2}}},          {{{2, 3}, {2, 3}, {2, 3}}},
      {{{2, 3}, {2, 1}, {2, 1}}}, {{{2, 1}, {1, 3}, {3}}},
      {{{2, 2, 3}, {}, {}}},      {{{}, {}, {}}}};
  torch::manual_seed(0);
  std::mt19937 random(0);
  for (size_t i = 0; i < tolerances.size() * batches.size(); ++i) {
    SCOPED_TRACE(i);
    const auto drawn = [&](size_t which, int64_t length, int64_t width) {
      std::vector<int64_t> shape = batches[i % batches.size()].at(which);
      shape.insert(shape.end(), {length, width});
      return eighths(shape);
    };
    const auto queries = static_cast<int64_t>(2 + random() % 6);
    AttentionCase call{.inputs = {drawn(0, queries, 8), drawn(1, 6, 8), drawn(2, 6, 5)},
                       .scale = random() % 2 == 0 ? std::optional(0.7) : std::nullopt,
                       .is_grouped = i % batches.size() < 3};
    const size_t masking = (i + i / batches.size()) % 4;
    call.is_causal = masking == 1;
    if (masking > 1) {
      Tensor mask = drawn(0, queries, 6);
      mask.select(-2, 1).fill_(-INFINITY);  // This query sees no key.
      call.inputs.push_back(masking == 2 ? mask > -1 : mask);
    }
    const auto [dtype, tolerance] = tolerances.at(i / batches.size());
    call.expect_right(dtype, tolerance);
  }
}

// The scores are near 80,000, which half cannot hold, and differ by less than bfloat16 tells apart.
TEST(Attention, TheScoresAreNotRoundedTo16Bits) {
  torch::manual_seed(0);
  const Tensor query = eighths({1, 2, 4, 8});
  const Tensor key = eighths({1, 2, 6, 8});
  query.select(-1, 0).fill_(320);
  key.select(-1, 0).fill_(256);
  const Tensor value = eighths({1, 2, 6, 5});
  const auto attend = [&](torch::Device device, torch::Dtype dtype) {
    return torch::scaled_dot_product_attention(query.to(device, dtype), key.to(device, dtype),
                                               value.to(device, dtype))
        .to(torch::kDouble);
  };
  for (const torch::Dtype dtype : {torch::kHalf, torch::kBFloat16}) {
    EXPECT_TRUE(fs::testing::close(attend(fs::testing::device(), dtype),
                                   attend(torch::kCPU, torch::kDouble), 0, 2e-2));
  }
}

// With a unit matrix for the values, the result is the weights.
TEST(Attention, DropoutZeroesWeightsAndScalesTheRest) {
  torch::manual_seed(0);
  const auto options = torch::device(fs::testing::device()).dtype(torch::kBFloat16);
  const Tensor query = eighths({2, 4, 32, 8});
  const Tensor key = eighths({2, 2, 16, 8});
  const Tensor unit = torch::eye(16).repeat({2, 2, 1, 1});
  const Tensor value = unit.to(options).requires_grad_();
  const Tensor dropped = torch::scaled_dot_product_attention(query.to(options), key.to(options),
                                                             value, {}, 0.25, false, {}, true);
  const Tensor grad = torch::autograd::grad({dropped.sum()}, {value})[0].cpu().to(torch::kFloat);
  const Tensor kept = dropped.cpu() != 0;
  const Tensor expected =
      torch::scaled_dot_product_attention(query, key, unit, {}, 0, false, {}, true) * kept / 0.75;
  EXPECT_NEAR(kept.to(torch::kFloat).mean().item<double>(), 0.75, 0.03);
  EXPECT_TRUE(fs::testing::close(dropped.to(torch::kFloat), expected, 1e-2));
  EXPECT_TRUE(fs::testing::close(grad.select(-1, 0), expected.view({2, 2, 64, 16}).sum(2), 1e-2));
}

TEST(Attention, InBfloat16DifferentiatesTwice) {
  torch::manual_seed(0);
  const Tensor start = eighths({1, 2, 5, 8});
  const auto curvature = [&](torch::Device device, torch::Dtype dtype) {
    const Tensor x = start.to(device, dtype).requires_grad_();
    // With values of another width, the CPU takes its form that has a second derivative.
    const Tensor y = torch::scaled_dot_product_attention(x, x.flip(2), x.narrow(3, 0, 4));
    const Tensor slope = torch::autograd::grad({y.square().sum()}, {x}, {}, true, true)[0];
    return torch::autograd::grad({slope.square().sum()}, {x})[0].to(torch::kDouble);
  };
  const Tensor expected = curvature(torch::kCPU, torch::kDouble);
  EXPECT_TRUE(fs::testing::close(curvature(fs::testing::device(), torch::kBFloat16), expected, 0,
                                 3e-2 * expected.abs().max().item<double>()));
}

TEST(Attention, RunsInInferenceMode) {
  const c10::InferenceMode inference;
  fs::testing::expect_as_on_cpu(
      {eighths({1, 2, 5, 8}).to(torch::kBFloat16)},
      [](const Tensors& in) {
        return Tensors{torch::scaled_dot_product_attention(in[0], in[0], in[0])};
      },
      2e-2);
}

TEST(Attention, AWrongCallIsRefusedAsOnTheCpu) {
  const auto half = [](at::IntArrayRef shape) { return torch::ones(shape, torch::kHalf); };
  const Tensor six = half({2, 6, 4, 8});
  const Tensor four = half({2, 4, 4, 8});
  const Tensor two = half({2, 2, 4, 8});
  const std::vector<AttentionCase> calls{
      {.inputs = {six, two, two}},
      {.inputs = {six, four, four}, .is_grouped = true},
      {.inputs = {six, half({2, 6, 4, 7}), six}},
      {.inputs = {six, half({3, 6, 4, 8}), six}},
      {.inputs = {six, six, six, half({4, 5})}},
      {.inputs = {six, six, six, torch::ones({4, 4}, torch::kLong)}},
      {.inputs = {six, six.to(torch::kLong), six}}};
  for (const AttentionCase& call : calls) {
    EXPECT_THROW(call.run(torch::kCPU, torch::kHalf), c10::Error);
    EXPECT_THROW(call.run(fs::testing::device(), torch::kHalf), c10::Error);
  }
}

}  // namespace
