#include "tests/cpu/against_libtorch.h"

namespace firesteel::testing {
namespace {

TEST_P(Kernels, Convolutions) {
  for (const auto& [channels, filters, size, stride, padding] :
       std::vector<std::array<int64_t, 5>>{{1, 16, 3, 1, 1},
                                           {3, 32, 5, 2, 2},
                                           {20, 48, 3, 1, 0},
                                           {32, 80, 1, 1, 0},
                                           {5, 32, 2, 1, 1}}) {
    const auto convolve = [stride = stride, padding = padding](const Tensors& t) {
      return at::conv2d(t[0], t[1], t[2], stride, padding);
    };
    expect_right(convolve, {image({4, channels, 19, 17}), image({filters, channels, size, size}),
                            randn({filters})});
  }
  const at::Tensor in = image({3, 2, 6, 7});
  expect_right(
      [=](const Tensors& t) { return at::conv2d(in.to(t[0].dtype()), t[0], {}, {2, 1}).relu(); },
      {image({32, 2, 3, 2})});
}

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
    }
    const at::Tensor holes = planes.clone(format).masked_fill_(planes == 1, NAN);
    expect_right(
        [](const Tensors& t) { return at::max_pool2d(t[0], {2, 2}, {2, 2}, {1, 1}, {1, 1}); },
        {holes.masked_fill_(planes < 1, -INFINITY)});
  }
}

}  // namespace
}  // namespace firesteel::testing
