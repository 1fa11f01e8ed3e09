#include "tests/cpu/image_support.h"

namespace firesteel::testing {
namespace {

TEST_P(Kernels, MaxPooling) {
  // Whole numbers, so that there are ties.
  const at::Tensor planes = (2 * randn({4, 19, 15, 18})).round();
  for (const auto format : {at::MemoryFormat::Contiguous, at::MemoryFormat::ChannelsLast}) {
    for (const Formula& formula : std::vector<Formula>{
             [](const Tensors& t) { return at::max_pool2d(t[0].relu(), {2, 2}); },
             [](const Tensors& t) { return at::max_pool2d(t[0], {3, 3}, {3, 3}, {0, 0}, {1, 1}); },
             [](const Tensors& t) { return at::max_pool2d(t[0], {3, 4}, {2, 1}, {1, 2}, {1, 1}); },
             [](const Tensors& t) { return at::max_pool2d(t[0], 2, 2, 0, 1, true); }}) {
      expect_right(formula, {planes.clone(format)});
      expect_own_kernels(formula, {planes.clone(format)});
      expect_right(formula, {(2 * randn({1, 2, 6, 75})).round().clone(format)});
    }
    const at::Tensor holes = planes.clone(format).masked_fill_(planes == 1, NAN);
    holes.masked_fill_(planes < 1, -INFINITY);
    for (const int64_t padding : {0, 1}) {
      expect_right([=](const Tensors& t) { return at::max_pool2d(t[0], 2, 2, padding); },
                   {holes.clone()});
    }
  }
}

TEST_P(Kernels, UpsamplingAndAveragePooling) {
  ShapePicker pick(GetParam());
  for (int i = 0; i < 30; ++i) {
    SCOPED_TRACE(i);
    const std::array size{pick({2, 4, 16, 32}), pick({4, 8, 32})};
    const std::array window{pick({2, 3}), pick({2, 3, 4})};
    const std::array stride{pick({1, 2, 3}), pick({1, 2, 5})};
    const int64_t padding = pick({0, 1});
    const bool first = pick({0, 1}) == 1;
    const bool second = pick({0, 1}) == 1;
    const std::vector<Formula> formulas{
        [=](const Tensors& t) { return at::upsample_nearest2d(t[0], size); },
        [=](const Tensors& t) {
          return at::upsample_nearest2d(t[0], std::nullopt, std::array{2.0, 4.0});
        },
        [=](const Tensors& t) { return at::upsample_bilinear2d(t[0], size, first); },
        [=](const Tensors& t) {
          return at::avg_pool2d(t[0], window, stride, padding, first, second);
        },
        [=](const Tensors& t) { return at::adaptive_avg_pool2d(t[0], size); }};
    expect_kernels_right(
        formulas[i % 5],
        {pick.tensor({pick({1, 3}), pick({1, 3, 16, 37}), pick({4, 7, 33}), pick({5, 8, 40})})});
  }
}

TEST(TunedStep, ImageOperatorsKeepLibTorchsErrors) {
  const at::Tensor in = randn({2, 4, 5, 5});
  const at::Tensor weight = randn({6, 4, 3, 3});
  for (const auto& call : std::vector<std::function<void()>>{
           [&] { at::conv2d(in, randn({6, 3, 3, 3})); },
           [&] { at::conv2d(in, randn({6, 4, 7, 3})); },
           [&] { at::conv2d(in, weight, randn({5})); }, [&] { at::conv2d(in, weight, {}, 0); },
           [&] { at::conv2d(in, weight, {}, 1, -1); },
           [&] { at::conv2d(in, weight.to(at::kDouble)); },
           [&] { at::conv_transpose2d(in, weight); },
           [&] { at::conv_transpose2d(in, randn({4, 2, 1, 1}), {}, 1, 3); },
           [&] { at::avg_pool2d(in, 2, 2, 2); }, [&] { at::avg_pool2d(in, 6); },
           [&] { at::max_pool2d_with_indices(in, 2, 2, 2); },
           [&] { at::upsample_nearest2d(in, {0, 3}); },
           [&] { at::upsample_nearest2d_backward(in, {4, 5}, {2, 4, 2, 2}); }}) {
    const auto first_line = [&] {
      const std::string message = error_of(call);
      return message.substr(0, message.find('\n'));
    };
    const std::string expected = first_line();
    in_tuned_step([&] { EXPECT_EQ(first_line(), expected); });
  }
}

}  // namespace
}  // namespace firesteel::testing
