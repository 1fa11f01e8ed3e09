#include "tests/cpu/sequence_support.h"

namespace firesteel::testing {
namespace {

TEST_P(Kernels, SoftmaxOverAnyAxis) {
  for (const std::vector<int64_t>& sizes : std::vector<std::vector<int64_t>>{
           {130, 2}, {37, 10}, {130, 259}, {3, 5, 70}, {40, 33, 19}, {17}}) {
    const at::Tensor hidden = torch::zeros(sizes).index_fill(0, torch::tensor({1}), kMinusInfinity);
    for (int64_t axis = 0; axis < std::ssize(sizes); ++axis) {
      expect_right(
          [=](const Tensors& t) {
            return t[0].softmax(axis) + t[0].log_softmax(axis) / 99 +
                   at::_safe_softmax(t[0] + hidden, axis);
          },
          {20 * randn(sizes)});
    }
  }
}

TEST_P(Kernels, CrossEntropy) {
  for (const std::vector<int64_t>& sizes : std::vector<std::vector<int64_t>>{
           {130, 2}, {37, 10}, {300, 259}, {3, 7, 21}, {4, 19, 30, 31}}) {
    const Tensors scores{20 * randn(sizes)};
    const at::Tensor targets = torch::randint_like(scores[0].select(1, 0), sizes[1], at::kLong);
    const at::Tensor classes = torch::rand({sizes[1]}) + 0.1;
    for (const int64_t reduction : {at::Reduction::None, at::Reduction::Mean, at::Reduction::Sum}) {
      const bool weighs = (reduction + sizes[0]) % 2 == 0;
      const double smoothing = sizes[0] == 37 && !weighs ? 0.1 : 0;
      expect_right(
          [=](const Tensors& t) {
            return at::cross_entropy_loss(t[0], targets,
                                          weighs ? classes.to(t[0].dtype()) : at::Tensor(),
                                          reduction, /*ignore_index=*/1, smoothing);
          },
          scores);
    }
  }
  const at::Tensor targets = torch::randint(9, {9});
  expect_right([=](const Tensors& t) { return at::nll_loss(t[0].log_softmax(0), targets); },
               {randn({9, 9})});
}

TEST_P(Kernels, PickingByIndex) {
  for (const auto& [entries, width] : {std::pair(7, 21), std::pair(5, 1), std::pair(900, 200)}) {
    const at::Tensor indices = torch::randint(entries, {4, width + 9});
    expect_right([=](const Tensors& t) { return at::embedding(t[0], indices, 2); },
                 {randn({entries, width})});
  }
  for (const std::vector<int64_t>& sizes :
       std::vector<std::vector<int64_t>>{{9}, {64, 6}, {40, 33, 19}}) {
    for (int64_t axis = 0; axis < std::ssize(sizes); ++axis) {
      const at::Tensor places = torch::randint(sizes[axis], {23});
      const at::Tensor each = torch::randint_like(torch::empty(sizes).index_select(axis, places),
                                                  sizes[axis], at::kLong);
      expect_right(
          [=](const Tensors& t) {
            const at::Tensor picked = t[0].gather(axis, each) * t[0].index_select(axis, places);
            return t[0].index_add(axis, places, picked).scatter_add(axis, each, picked);
          },
          {randn(sizes)});
    }
  }
}

TEST(SequenceKernels, AReplayRefusesAnIndexOutOfRange) {
  const at::Tensor places = torch::zeros({3}, at::kLong);
  for (const Formula& formula : std::vector<Formula>{
           [=](const Tensors& t) { return at::embedding(t[0], places); },
           [=](const Tensors& t) { return t[0].gather(1, places.view({3, 1})); },
           [=](const Tensors& t) { return at::cross_entropy_loss(t[0], places); }}) {
    auto trainer = trainer_of(formula, {randn({3, 3})}, {.capture = true});
    places.fill_(2);
    trainer.step({randn({1}), randn({1})});
    places.fill_(3);
    EXPECT_ANY_THROW(trainer.step({randn({1}), randn({1})}));
  }
}

TEST_P(Kernels, RandomMasksAreLibTorchs) {
  int seed = 0;
  for (const int64_t rows : {5, 24, 1000}) {
    expect_same_draws(
        [](const Tensors& t) {
          const at::Tensor dropped = at::dropout(at::dropout(t[0].t(), 0.1, true).t(), 0.77, true);
          return std::get<0>(at::native_dropout(dropped, 0.4, true)) + at::rand(t[0].sizes());
        },
        {randn({rows, 26})}, ++seed);
  }
}

// Where LibTorch's result is NaN, so is Firesteel's, and the rest agree.
TEST(SequenceKernels, InfinitiesAndNanSpreadAsInLibTorch) {
  const torch::nn::LSTM lstm(20, 9);
  const torch::nn::GRU gru(20, 9);
  const at::Tensor others = randn({1, 6, 5, 20});
  const at::Tensor targets = torch::randint(20, {30});
  const std::vector<Formula> formulas{
      [](const Tensors& t) { return at::cat({t[0].softmax(1), t[0].softmax(2)}); },
      [](const Tensors& t) { return t[0].view({-1, 4}).log_softmax(1); },
      [](const Tensors& t) { return at::_safe_softmax(t[0], 2); },
      [=](const Tensors& t) {
        return at::cross_entropy_loss(t[0].flatten(0, 1), targets, {}, at::Reduction::None);
      },
      [=](const Tensors& t) {
        torch::manual_seed(1);
        return at::scaled_dot_product_attention(others, others, others, t[0].narrow(2, 0, 5), 0.2);
      },
      [=](const Tensors& t) {
        return at::scaled_dot_product_attention(others, others, others,
                                                t[0].narrow(2, 0, 5).unsqueeze(0));
      },
      [=](const Tensors& t) { return std::get<0>(lstm.ptr()->forward(t[0])); },
      [=](const Tensors& t) { return std::get<0>(gru.ptr()->forward(t[0])); }};
  for (const double odd : {kMinusInfinity, -kMinusInfinity, std::nan(""), -3e38, 1e30, 1e-40}) {
    const at::Tensor x = randn({6, 5, 20});
    x[2][1][3] = odd;
    if (odd < 0) x[4][2].narrow(0, 0, 5).fill_(odd / 5);
    for (size_t i = 0; i < formulas.size(); ++i) {
      SCOPED_TRACE(detail::concat("formula ", i, " with ", odd));
      const at::Tensor expected = formulas[i]({x}).detach();
      // The scope of a step, with no gradient for the mask.
      auto trainer = trainer_of([&](const Tensors& t) { return formulas[i]({x}) + 0 * t[0]; },
                                {randn({1})}, {});
      trainer.step({expected, expected});
      EXPECT_TRUE(trainer.state().output.y_pred.allclose(expected, 1e-4, 1e-5, true));
    }
  }
}

// The comparisons above would also hold if LibTorch did all the work.
TEST(SequenceKernels, AreTakenInAReplay) {
  if (!at::get_cpu_capability().starts_with("AVX")) GTEST_SKIP() << "the kernels need AVX2";
  using ::testing::ContainsRegex;
  const at::Tensor tokens = torch::randint(8, {2, 6});
  const at::Tensor mask = randn({6, 6});
  const Formula model = [=](const Tensors& t) {
    const at::Tensor heads = at::embedding(t[0], tokens).view({2, 6, 2, 4}).transpose(1, 2);
    const at::Tensor keys = heads.narrow(1, 0, 1);
    const at::Tensor out =
        at::scaled_dot_product_attention(heads, keys, keys, mask, 0, false, {}, true);
    return at::cross_entropy_loss(out.transpose(1, 2).flatten(2).transpose(1, 2).contiguous(),
                                  tokens);
  };
  EXPECT_THAT(
      calls_of(model, {randn({8, 8})}, true),
      ::testing::Not(::testing::Contains(ContainsRegex("embedding|attention|softmax|nll"))));
}

}  // namespace
}  // namespace firesteel::testing
