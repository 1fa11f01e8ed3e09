#include "tests/cpu/sequence_support.h"

namespace firesteel::testing {
namespace {

/// A stack of recurrent layers. The operands are the input, the first states and the weights.
std::pair<Formula, Tensors> random_recurrent(SequenceSizes& sizes, int64_t kind, int64_t batch,
                                             int64_t width) {
  const int64_t gates = std::array{4, 3, 1, 1}[kind];
  const int64_t states = kind == 0 ? 2 : 1;
  const int64_t steps = sizes.from(1, 5);
  const int64_t inputs = sizes.from(1, 20);
  const int64_t layers = width > 100 ? 1 : sizes.from(1, 2);
  const int64_t directions = sizes.from(1, 2);
  const bool has_biases = sizes.flip();
  const bool batch_first = sizes.flip();
  Tensors operands{batch_first ? randn({batch, steps, inputs}) : randn({steps, batch, inputs})};
  for (int64_t i = 0; i < states; ++i)
    operands.push_back(randn({layers * directions, batch, width}));
  for (int64_t i = 0; i < layers * directions; ++i) {
    for (const int64_t depth : {i < directions ? inputs : directions * width, width}) {
      operands.push_back(randn({gates * width, depth}) / std::sqrt(depth));
    }
    for (int j = 0; has_biases && j < 2; ++j) operands.push_back(randn({gates * width}));
  }
  const Formula formula = [=](const Tensors& t) {
    const at::TensorList weights = at::TensorList(t).slice(1 + states);
    const auto with = [&](auto layer, const auto& first) {
      return std::apply([](const auto&... results) { return at::cat({results.flatten()...}); },
                        layer(t[0], first, weights, has_biases, layers, 0.25, true, directions == 2,
                              batch_first));
    };
    if (kind == 0) return with(at::_ops::lstm_input::call, at::TensorList(t).slice(1, 2));
    if (kind == 1) return with(at::_ops::gru_input::call, t[1]);
    return with(kind == 2 ? at::_ops::rnn_tanh_input::call : at::_ops::rnn_relu_input::call, t[1]);
  };
  return {formula, operands};
}

TEST_P(Kernels, RecurrentLayers) {
  SequenceSizes sizes;
  for (int seed = 0; seed < 20; ++seed) {
    // The threads share the units of a wide layer with a small batch, and otherwise the batch.
    const bool is_wide = seed < 2;
    const auto [formula, operands] = random_recurrent(
        sizes, seed % 4, is_wide ? 2 : sizes.from(1, 30), is_wide ? 270 : sizes.from(1, 80));
    expect_same_draws(seed >= 16 ? slope_of(formula) : formula, operands, seed);
  }
}

TEST_P(Kernels, PackedSequences) {
  SequenceSizes sizes;
  for (int seed = 0; seed < 8; ++seed) {
    const int64_t batch = seed == 0 ? 3 : sizes.from(1, 30);
    const int64_t width = seed == 0 ? 270 : sizes.from(1, 70);
    const bool is_lstm = seed % 2 == 0;
    const at::Tensor lengths = std::get<0>(torch::randint(1, 7, {batch}, at::kLong).sort(0, true));
    const auto [rows, batch_sizes] =
        at::_pack_padded_sequence(randn({6, batch, 5}), lengths, false);
    Tensors operands{rows, randn({2, batch, width}), randn({2, batch, width})};
    for (const int64_t depth : {int64_t{5}, width, int64_t{5}, width}) {
      operands.push_back(randn({(is_lstm ? 4 : 3) * width, depth}) / std::sqrt(depth));
    }
    const Formula formula = [=](const Tensors& t) {
      const at::TensorList weights = at::TensorList(t).slice(3);
      if (!is_lstm)
        return std::get<1>(
            at::gru(t[0], batch_sizes, t[1] + t[2], weights, false, 1, 0, true, true));
      const auto [out, hidden, cell] =
          at::lstm(t[0], batch_sizes, {t[1], t[2]}, weights, false, 1, 0, true, true);
      return at::cat({out.flatten(), hidden.flatten(), cell.flatten()});
    };
    expect_right_with(seed < 6 ? formula : slope_of(formula), operands, /*capture=*/false);
  }
}

TEST(SequenceKernels, TakeRecurrentLayers) {
  if (!at::get_cpu_capability().starts_with("AVX")) GTEST_SKIP() << "the kernels need AVX2";
  SequenceSizes sizes;
  for (int64_t i = 0; i < 8; ++i) {
    const auto [formula, operands] = random_recurrent(sizes, i % 4, 3, 8);
    EXPECT_THAT(calls_of(formula, operands, /*capture=*/i >= 4),
                ::testing::Contains("firesteel::recur_backward"));
  }
}

TEST(SequenceKernels, LeaveWrongSizesToLibTorch) {
  const Formula formula = [](const Tensors& t) {
    return std::get<0>(at::gru(t[0], t[1], {t[2], t[3]}, false, 1, 0, true, false, false));
  };
  const Tensors operands{randn({2, 3, 4}), randn({1, 3, 5}), randn({15, 6}), randn({15, 5})};
  auto trainer = trainer_of(formula, operands, {});
  EXPECT_THAT(error_of([&] { trainer.step({randn({1}), randn({1})}); }),
              ::testing::HasSubstr("cannot be multiplied"));
}

}  // namespace
}  // namespace firesteel::testing
