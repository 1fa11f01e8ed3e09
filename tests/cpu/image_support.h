#pragma once

#include <random>

#include "tests/cpu/against_libtorch.h"

namespace firesteel::testing {

inline constexpr std::array kImageFormats{at::MemoryFormat::Contiguous,
                                          at::MemoryFormat::ChannelsLast};

class ShapePicker {
 public:
  explicit ShapePicker(int seed) : random_(seed) { torch::manual_seed(seed); }

  int64_t operator()(std::initializer_list<int64_t> choices) {
    return choices.begin()[random_() % choices.size()];
  }
  at::Tensor tensor(at::IntArrayRef sizes) {
    return randn(sizes).clone(kImageFormats[sizes.size() == 4 ? random_() % 2 : 0]);
  }

 private:
  std::mt19937 random_;
};

/// Runs `work` in a trainer's step, where the operators are the tuned ones.
inline void in_tuned_step(const std::function<void()>& work) {
  const Formula formula = [&](const Tensors& t) { return work(), t[0]; };
  trainer_of(formula, {randn({1})}, {}).step({randn({1}), randn({1})});
}

// LibTorch's own kernels call further operators, and a replay that leaves them out calls none.
inline void expect_own_kernels(const Formula& formula, const Tensors& operands) {
  if (!has_kernels()) return;
  const at::Tensor weights = torch::randn_like(formula(operands));
  for (const bool capture : {false, true}) {
    auto trainer = trainer_of(formula, operands, {.capture = capture});
    trainer.step({weights, weights});
    const auto called = operators_called_by([&] { trainer.step({weights, weights}); });
    EXPECT_THAT(called, ::testing::Each(::testing::Not(::testing::ContainsRegex(
                            capture ? "conv|pool|upsample" : "_convolution$|_conv2d|_conv_"))));
  }
}

// Of the result and of each gradient.
inline void expect_libtorchs_strides(const Formula& formula, const Tensors& operands) {
  const auto strides = [&] {
    const at::Tensor out = formula(operands);
    std::vector<std::vector<int64_t>> found{out.strides().vec()};
    for (const at::Tensor& gradient :
         torch::autograd::grad({out}, operands, {torch::ones_like(out)})) {
      found.push_back(gradient.strides().vec());
    }
    // A weight's axes of size 1 get other strides from each of LibTorch's kernels.
    for (int64_t axis = 0; operands.size() > 1 && axis < operands[1].dim(); ++axis) {
      if (operands[1].size(axis) == 1) found[2][axis] = 0;
    }
    return found;
  };
  const auto expected = strides();
  in_tuned_step([&] { EXPECT_EQ(strides(), expected); });
}

inline void expect_kernels_right(const Formula& formula, const Tensors& operands) {
  expect_right(formula, operands);
  expect_own_kernels(formula, operands);
  expect_libtorchs_strides(formula, operands);
}

}  // namespace firesteel::testing
