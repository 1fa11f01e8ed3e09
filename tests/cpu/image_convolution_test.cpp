#include "tests/cpu/image_support.h"

namespace firesteel::testing {
namespace {

struct RandomConvolution {
  Formula formula;
  Tensors operands;
};

// The kinds are: any, 3x3 with many tiles, depthwise, grouped, pointwise, and over one axis.
RandomConvolution random_convolution(ShapePicker& pick, int kind) {
  const int64_t groups = kind == 2 ? pick({3, 16, 37, 150}) : kind == 3 ? 2 : 1;
  const auto width = [&] {
    if (kind == 2) return groups;
    return groups * (kind == 1 || kind == 3 ? pick({16, 24, 35}) : pick({1, 2, 3, 16, 24, 40, 70}));
  };
  const int64_t channels = width();
  const int64_t filters = width();
  const bool is_transposed = pick({0, 0, 1}) == 1;
  std::vector<int64_t> in{pick({1, 3, 5}), channels};
  std::vector<int64_t> weight{is_transposed ? channels : filters,
                              (is_transposed ? filters : channels) / groups};
  std::vector<int64_t> stride;
  std::vector<int64_t> padding;
  std::vector<int64_t> dilation;
  std::vector<int64_t> extra;
  for (int axis = 0; axis < (kind == 5 ? 1 : 2); ++axis) {
    const bool is_plain = kind == 1 || kind == 4;
    weight.push_back(kind == 1 ? 3 : kind == 4 ? 1 : pick({1, 2, 3, 3, 4}));
    stride.push_back(is_plain ? 1 : pick({1, 1, 1, 2, 3}));
    dilation.push_back(is_plain ? 1 : pick({1, 1, 2}));
    padding.push_back(kind == 4 ? 0 : pick({0, 1, 1, 2}));
    extra.push_back(is_transposed ? pick({0, stride.back() - 1}) : 0);
    in.push_back(pick({7, 8, 10, 19}));
  }
  const bool has_bias = pick({0, 1}) == 1;
  Tensors operands{pick.tensor(in), pick.tensor(weight)};
  if (has_bias) operands.push_back(randn({filters}));
  return {[=](const Tensors& t) {
            // In double precision, LibTorch cannot take every mix of layouts.
            const auto laid_out = [](const at::Tensor& x) {
              return x.scalar_type() == at::kDouble ? x.contiguous() : x;
            };
            return at::convolution(laid_out(t[0]), laid_out(t[1]), has_bias ? t[2] : at::Tensor(),
                                   stride, padding, dilation, is_transposed, extra, groups);
          },
          operands};
}

TEST_P(Kernels, RandomConvolutions) {
  ShapePicker pick(GetParam());
  for (int i = 0; i < 36; ++i) {
    SCOPED_TRACE(i);
    const auto [formula, operands] = random_convolution(pick, i % 6);
    expect_kernels_right(formula, operands);
  }
}

TEST_P(Kernels, ConvolutionsOfViewsAndBeforeARelu) {
  // Whole numbers, so that the half keeps each sum from the kink.
  const auto whole = [](at::IntArrayRef sizes, at::MemoryFormat format) {
    return randn(sizes).round().clone(format);
  };
  for (const auto format : kImageFormats) {
    for (const int64_t filters : {2, 20}) {
      for (const int64_t size : {1, 3}) {
        const Formula formula = [](const Tensors& t) {
          const at::Tensor hidden = at::conv2d(t[0].narrow(1, 2, 20), t[1], t[2], 1, 1).relu();
          return at::conv_transpose2d(hidden.narrow(3, 1, 8), t[1], {}, 2);
        };
        expect_right(formula,
                     {whole({3, 24, 12, 12}, format), whole({filters, 20, size, size}, format),
                      torch::full({filters}, 0.5)});
      }
    }
    expect_right(
        [](const Tensors& t) {
          return at::conv2d(t[0], t[1], t[2], 1, 1, 1, 20).relu().mean({2, 3});
        },
        {whole({3, 20, 5, 6}, format), whole({20, 1, 3, 3}, format), torch::full({20}, 0.5)});
    expect_right([](const Tensors& t) { return at::conv2d(t[0], t[1]).flatten(2).relu(); },
                 {randn({2, 3, 5, 6}).clone(format), randn({4, 3, 2, 2})});
  }
}

TEST_P(Kernels, ConvolutionsInADoubleBackwardPass) {
  const Formula penalty = [](const Tensors& t) {
    const at::Tensor hidden = at::conv2d(at::conv2d(t[0], t[1], {}, 2, 1).tanh(), t[2], {}, 1, 1);
    const at::Tensor out = at::conv_transpose2d(hidden, t[3], {}, 2).tanh().sum();
    return torch::autograd::grad({out}, {t[0]}, {}, true, true)[0];
  };
  for (const auto format : kImageFormats) {
    const auto small = [&](at::IntArrayRef sizes) { return (randn(sizes) / 8).clone(format); };
    const Tensors operands{small({4, 3, 17, 16}), small({16, 3, 4, 4}), small({24, 16, 3, 3}),
                           small({24, 2, 2, 2})};
    expect_right(penalty, operands);
    expect_own_kernels(penalty, operands);
  }
}

// The result, and the gradients of the input and the weight.
Tensors convolve_both_ways(const at::Tensor& in, const at::Tensor& weight,
                           const at::Tensor& gradient) {
  const auto [in_gradient, weight_gradient, none] =
      at::convolution_backward(gradient, in, weight, std::nullopt, {1, 1}, {1, 1}, {1, 1}, false,
                               {0, 0}, 1, {true, true, false});
  return {at::conv2d(in, weight, {}, 1, 1), in_gradient, weight_gradient};
}

// Each result must be right to the digits of what is summed for its own pixel, or its own tap.
void expect_right_locally(const Tensors& operands) {
  const auto exactly = [&](const auto& change) {
    const auto wide = [&](int i) { return change(operands[i].to(at::kDouble).contiguous()); };
    return convolve_both_ways(wide(0), wide(1), wide(2));
  };
  const Tensors exact = exactly(std::identity());
  const Tensors sizes = exactly([](const at::Tensor& t) { return t.abs().nan_to_num(0, 0); });
  Tensors found;
  in_tuned_step([&] { found = convolve_both_ways(operands[0], operands[1], operands[2]); });
  for (size_t i = 0; i < found.size(); ++i) {
    const at::Tensor size = i == 2 ? sizes[i].amax({0, 1}, true) : sizes[i].amax(1, true);
    const at::Tensor is_right = ((found[i] - exact[i]).abs() <= 1e-5 * size) |
                                (found[i] == exact[i]) | (found[i].isnan() & exact[i].isnan());
    EXPECT_TRUE(is_right.all().item<bool>()) << "result " << i;
  }
}

// Winograd's transforms would spread it over a tile, or its rounding error.
TEST_P(Kernels, AnOutlierReachesOnlyTheResultsThatDependOnIt) {
  if (!has_kernels()) GTEST_SKIP() << "LibTorch's kernels differ in what they make of the padding";
  for (const auto format : kImageFormats) {
    for (const auto& [side, filters] : {std::pair(12, 24), {6, 24}, {12, 2}}) {
      for (const float outlier : {1e7F, 3e37F, INFINITY, NAN}) {
        for (const int i : {0, 2}) {
          SCOPED_TRACE(detail::concat(format, ", side ", side, ", filters ", filters, ", ", outlier,
                                      " in operand ", i));
          const Tensors operands{randn({5, 16, side, side}).clone(format),
                                 randn({filters, 16, 3, 3}).clone(format),
                                 randn({5, filters, side, side}).clone(format)};
          operands[i][3][1][2 * i][3].fill_(outlier);
          expect_right_locally(operands);
        }
      }
    }
  }
}

TEST_P(Kernels, ConvolutionsKeepTheirDigitsAtAnyScale) {
  for (const double scale : {1e-30, 1e34}) {
    const at::Tensor in = image({4, 16, 8, 8}) * scale;
    const at::Tensor weight = image({16, 16, 3, 3});
    const at::Tensor gradient = image({4, 16, 8, 8});
    const Tensors exact =
        convolve_both_ways(in.to(at::kDouble), weight.to(at::kDouble), gradient.to(at::kDouble));
    Tensors found;
    in_tuned_step([&] { found = convolve_both_ways(in, weight, gradient); });
    for (const int i : {0, 2}) EXPECT_TRUE(matches(found[i] / scale, exact[i] / scale));
  }
}

}  // namespace
}  // namespace firesteel::testing
