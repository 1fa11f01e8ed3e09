#include "tests/cpu/against_libtorch.h"

namespace firesteel::testing {
namespace {

TEST_P(Kernels, SoftmaxAndCrossEntropy) {
  for (const int64_t classes : {2, 10, 259}) {
    const Tensors scores{20 * randn({130, classes})};
    const at::Tensor targets = torch::randint(classes, {130});
    expect_right([](const Tensors& t) { return t[0].softmax(1) + t[0].log_softmax(-1) / 99; },
                 scores);
    for (const auto reduction : {at::Reduction::Mean, at::Reduction::Sum}) {
      expect_right(
          [=](const Tensors& t) { return at::cross_entropy_loss(t[0], targets, {}, reduction, 1); },
          scores);
    }
  }
}

TEST_P(Kernels, Embedding) {
  const at::Tensor indices = torch::randint(7, {4, 9});
  expect_right([=](const Tensors& t) { return at::embedding(t[0], indices, 2); }, {randn({7, 21})});
}

TEST_P(Kernels, Attention) {
  for (const bool causal : {false, true}) {
    for (const auto& [queries, keys, width] : std::vector<std::array<int64_t, 3>>{
             {5, 5, 4}, {64, 64, 32}, {37, 150, 10}, {200, 70, 16}}) {
      const auto attend = [=](const Tensors& t) {
        return at::scaled_dot_product_attention(t[0].transpose(1, 2), t[1], t[2], {}, 0, causal,
                                                causal ? std::nullopt : std::optional(0.3));
      };
      expect_right(attend, {randn({2, queries, 2, width}), randn({2, 2, keys, width}),
                            randn({2, 2, keys, width})});
    }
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

}  // namespace
}  // namespace firesteel::testing
