#include "tests/cpu/sequence_support.h"

namespace firesteel::testing {
namespace {

/// Attention of random sizes. The masks hide all keys from some queries.
std::pair<Formula, Tensors> random_attention(SequenceSizes& sizes, double dropout) {
  const int64_t batch = sizes.from(1, 2);
  const int64_t key_heads = sizes.from(1, 2);
  const int64_t heads = key_heads * sizes.from(1, 3);
  const int64_t queries = sizes.from(1, 110);
  const int64_t keys = sizes.from(1, 210);
  const int64_t width = sizes.flip() ? 32 : sizes.from(1, 50);
  const int64_t masking = sizes.from(0, 3);
  const auto scale = sizes.flip() ? std::optional(0.3) : std::nullopt;
  const auto or_one = [&](int64_t size) { return sizes.flip() ? size : 1; };
  const at::Tensor noise = sizes.from(0, 3) == 0
                               ? randn({keys, queries}).t()
                               : randn({or_one(batch), or_one(heads), or_one(queries), keys});
  at::Tensor seen = noise > -0.5;
  if (seen.size(-2) > 1) seen.select(-2, 0).fill_(false);
  const Formula formula = [=](const Tensors& t) {
    std::optional<at::Tensor> mask;
    if (masking == 2) mask = seen;
    if (masking == 3) mask = at::where(seen, noise, kMinusInfinity).to(t[0].dtype());
    return at::scaled_dot_product_attention(t[0].transpose(1, 2), t[1], t[2].transpose(1, 2), mask,
                                            dropout, masking == 1, scale, heads != key_heads);
  };
  return {formula,
          {randn({batch, queries, heads, width}), randn({batch, key_heads, keys, width}),
           randn({batch, keys, key_heads, width})}};
}

TEST_P(Kernels, Attention) {
  SequenceSizes sizes;
  for (int i = 0; i < 20; ++i) {
    const auto [formula, operands] = random_attention(sizes, 0);
    expect_right(formula, operands);
  }
}

TEST_P(Kernels, AttentionWithDropout) {
  SequenceSizes sizes;
  for (int seed = 0; seed < 12; ++seed) {
    const auto [formula, operands] = random_attention(sizes, 0.3);
    expect_same_draws(seed % 3 == 0 ? slope_of(formula) : formula, operands, seed);
  }
}

TEST_P(Kernels, AttentionOverLargeInputs) {
  if (!at::get_cpu_capability().starts_with("AVX"))
    GTEST_SKIP() << "the kernels need AVX2, and LibTorch's plain one overflows";
  for (const bool causal : {false, true}) {
    for (const double mean : {0.0, 3e4}) {
      const auto large = [=] { return mean + 3e4 * randn({2, 2, 37, 10}); };
      expect_finite(
          [=](const Tensors& t) {
            return at::scaled_dot_product_attention(t[0], t[1], t[2], {}, 0, causal);
          },
          {large(), large(), large()});
    }
  }
}

TEST(SequenceKernels, TakeAttentionWithDropout) {
  if (!at::get_cpu_capability().starts_with("AVX")) GTEST_SKIP() << "the kernels need AVX2";
  SequenceSizes sizes;
  for (const bool capture : {false, true}) {
    const auto [formula, operands] = random_attention(sizes, 0.1);
    EXPECT_THAT(calls_of(formula, operands, capture),
                ::testing::Contains("firesteel::attend_backward"));
  }
}

}  // namespace
}  // namespace firesteel::testing
