// What training needs and PyTorch's operator database does not reach.

#include "firesteel/backends/xla/aten/registry.h"
#include "tests/xla/compare.h"

namespace {

using fs::testing::expect_as_on_cpu;
using fs::testing::Tensors;
using torch::Tensor;

class TrainingOps : public testing::Test {
  void TearDown() override { EXPECT_THAT(delta_.fallbacks(), testing::IsEmpty()); }
  fs::testing::XlaDelta delta_;
};

TEST(Lowerings, EachFitsItsSchema) {
  // An older LibTorch lacks a few operators, and then nothing can call them.
  for (const std::string& problem : fs::detail::xla::unregistered_lowerings()) {
    EXPECT_TRUE(TORCH_VERSION_MINOR < 14 && problem.ends_with("no such operator")) << problem;
  }
}

TEST(Lowerings, CoverTheCoreOperators) {
  const std::vector<std::string> lowered = fs::xla_lowered_operators();
  std::vector<std::string> missing;
  for (const c10::OperatorName& name : c10::Dispatcher::singleton().getAllOpNames()) {
    const auto op = c10::Dispatcher::singleton().findSchema(name);
    if (op && op->hasTag(at::Tag::core) && !op->hasTag(at::Tag::dynamic_output_shape) &&
        !std::ranges::binary_search(lowered, c10::toString(name))) {
      missing.push_back(c10::toString(name));
    }
  }
  EXPECT_THAT(missing, testing::IsEmpty());
  EXPECT_THAT(lowered,
              testing::IsSupersetOf({"aten::add.Tensor", "aten::add_.Tensor", "aten::add.out"}));
}

TEST_F(TrainingOps, AGradientPenaltyDifferentiatesTwice) {
  const auto trainable = [](at::IntArrayRef shape) {
    return torch::randn(shape, torch::requires_grad());
  };
  expect_as_on_cpu(
      {trainable({3, 2, 6, 6}), trainable({4, 2, 3, 3}), trainable({4}), trainable({3, 4})},
      [](const Tensors& in) {
        Tensor h = torch::conv2d(in[0], in[1], {}, 1, 1);
        h = torch::batch_norm(h, in[2], {}, {}, {}, true, 0.1, 1e-5, false);
        h = torch::avg_pool2d(torch::max_pool2d(torch::leaky_relu(h), 2), 3).flatten(1);
        const Tensor score = torch::linear(torch::gelu(torch::layer_norm(h, {4})), in[3])
                                 .tanh()
                                 .log_softmax(1)
                                 .select(1, 0)
                                 .sum();
        const Tensor slope =
            torch::autograd::grad({score}, {in[0]}, {}, true, /*create_graph=*/true)[0];
        return torch::autograd::grad({(slope.flatten(1).norm(2, 1) - 1).square().mean()}, in);
      },
      2e-3);
}

struct Cube : torch::autograd::Function<Cube> {
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& x) {
    context->save_for_backward({x});
    return x * x * x;
  }
  static Tensors backward(torch::autograd::AutogradContext* context, const Tensors& grads) {
    return {3 * context->get_saved_variables()[0].square() * grads[0]};
  }
};

TEST_F(TrainingOps, ACustomFunctionDifferentiatesTwice) {
  const Tensor x = torch::tensor({2.0F}).to(fs::testing::device()).requires_grad_();
  const Tensor slope = torch::autograd::grad({Cube::apply(x)}, {x}, {}, true, true)[0];
  EXPECT_EQ(slope.item<float>(), 12);
  EXPECT_EQ(torch::autograd::grad({slope * slope}, {x})[0].item<float>(), 2 * 12 * 12);
}

TEST_F(TrainingOps, ForeachAndAmpKernels) {
  const Tensor overflowed = torch::tensor({1.0F, INFINITY});
  expect_as_on_cpu({torch::randn({3}), torch::rand({2, 2}) + 1, overflowed}, [](const Tensors& in) {
    Tensors list{in[0], in[1]};
    torch::_foreach_addcdiv_(list, list, torch::_foreach_exp(list), 0.5);
    torch::_foreach_lerp_(list, torch::_foreach_abs(list), 0.25);
    Tensors results = torch::_foreach_norm(list);
    Tensor scale = torch::full({1}, 8.0, in[0].options());
    Tensor streak = torch::ones({1}, in[0].options().dtype(torch::kInt));
    for (const Tensor& grad : {in[0], in[2]}) {
      Tensor found = torch::zeros_like(scale);
      torch::_amp_foreach_non_finite_check_and_unscale_({grad}, found, scale.reciprocal());
      torch::_amp_update_scale_(scale, streak, found, 2, 0.25, 2);
      const Tensor parameter = torch::ones_like(grad);
      torch::_fused_adam_({parameter}, {grad}, {torch::zeros_like(grad)}, {torch::zeros_like(grad)},
                          {}, {torch::ones_like(scale)}, 0.1, 0.9, 0.99, 0, 1e-8, false, true,
                          scale, found);
      results.insert(results.end(), {grad, found, scale.clone(), streak.clone(), parameter});
    }
    return results;
  });
}

TEST_F(TrainingOps, MaxPoolsSendTheGradientToTheFirstGreatestElement) {
  const Tensor tied = torch::randint(3, {2, 3, 9, 8}, torch::kFloat).requires_grad_();
  expect_as_on_cpu({tied}, [](const Tensors& in) {
    Tensors results;
    for (const auto& [pooled, places] :
         {torch::max_pool2d_with_indices(in[0], 2), torch::max_pool2d_with_indices(in[0], 3, 2, 1),
          torch::max_pool2d_with_indices(in[0], 2, 2, 0, 1, /*ceil_mode=*/true),
          torch::max_pool2d_with_indices(in[0], 2, 1, 0, /*dilation=*/2)}) {
      results.insert(
          results.end(),
          {pooled, places, torch::autograd::grad({pooled.square().sum() + pooled.sum()}, in)[0]});
    }
    return results;
  });
}

TEST_F(TrainingOps, MaxPoolsBackwardFollowsTheIndicesThatItIsGiven) {
  expect_as_on_cpu({torch::randn({1, 2, 4, 4})}, [](const Tensors& in) {
    const auto [least, places] = torch::max_pool2d_with_indices(-in[0], 2);
    return Tensors{
        torch::max_pool2d_with_indices_backward(least, in[0], 2, 2, 0, 1, false, places)};
  });
}

TEST_F(TrainingOps, LongIntegersKeepBothHalves) {
  const Tensor large = torch::tensor({(int64_t{3} << 40) + 7, int64_t{-5}, -(int64_t{1} << 33)});
  expect_as_on_cpu(
      {large, large[0]},
      [](const Tensors& in) {
        const Tensor shifted = in[0] + (int64_t{1} << 35);
        fs::sync(in[0].device());
        return Tensors{shifted % 1000, (shifted - in[1]).floor_divide(1 << 30), in[1] % 1000};
      },
      0);
}

Tensors with_gradients(const Tensor& y, const Tensors& in) {
  Tensors results = torch::autograd::grad({y.square().sum()}, in);
  results.push_back(y);
  return results;
}

TEST_F(TrainingOps, DepthwiseConvolutions) {
  const Tensors inputs{torch::randn({2, 3, 8, 7}).requires_grad_(),
                       (torch::randn({3, 1, 3, 2}) / 4).requires_grad_()};
  for (const bool transposed : {false, true}) {
    expect_as_on_cpu(inputs, [&](const Tensors& in) {
      return with_gradients(torch::convolution(in[0], in[1], {}, /*stride=*/{2, 3},
                                               /*padding=*/{3, 0}, /*dilation=*/{1, 2}, transposed,
                                               /*output_padding=*/{transposed, 0}, /*groups=*/3),
                            in);
    });
  }
}

TEST_F(TrainingOps, SortsAreStableAndPutNanLast) {
  const Tensor odd =
      torch::tensor({NAN, 0.0F, -INFINITY, -0.0F, 2.5F, -NAN, INFINITY, -2.5F, 0.0F, -1e-3F});
  expect_as_on_cpu(
      {odd, odd.to(torch::kHalf).view({5, 2})},
      [](const Tensors& in) {
        Tensors results;
        for (const Tensor& x : in) {
          for (const bool descending : {false, true}) {
            const auto [values, places] = x.sort(/*stable=*/true, /*dim=*/0, descending);
            results.insert(results.end(), {values, places});
          }
        }
        return results;
      },
      0);
}

TEST_F(TrainingOps, BatchesOfBfloat16Products) {
  const auto whole = [](at::IntArrayRef shape) {
    return torch::randint(-1, 2, shape, torch::kBFloat16).requires_grad_();
  };
  for (const Tensors& pair : {Tensors{whole({1, 8, 5}), whole({1, 8, 6})},
                              Tensors{whole({2, 3, 32, 64}), whole({2, 3, 32, 48})}}) {
    expect_as_on_cpu(
        pair, [](const Tensors& in) { return with_gradients(in[0].mT().matmul(in[1]), in); }, 1e-2);
  }
}

TEST_F(TrainingOps, MaskedAssignmentStaysOnTheDevice) {
  expect_as_on_cpu({torch::arange(12.0).view({4, 3})}, [](const Tensors& in) {
    const Tensor rows = in[0].select(1, 0) > 4;
    return Tensors{
        in[0].clone().index_put_({in[0] > 7}, -1),
        in[0].clone().index_put_({rows}, -in[0].slice(0, 0, 2)),
        in[0].t().clone().index_put_({torch::indexing::Slice(), rows}, in[0][0].unsqueeze(1))};
  });
}

TEST_F(TrainingOps, PromotionEmptyTensorsAndNan) {
  const Tensor odd = torch::tensor({NAN, -INFINITY, -0.0F, 2.5F});
  expect_as_on_cpu({odd, torch::tensor({-7, 0, 3, 200}), torch::empty({0, 3})},
                   [](const Tensors& in) {
                     const Tensor half = in[0].to(torch::kHalf);
                     const Tensor bytes = in[1].to(torch::kByte);
                     return Tensors{half + in[1],
                                    half * in[0][3],
                                    half + in[0].to(torch::kBFloat16),
                                    bytes + 100,
                                    bytes * 0.5,
                                    bytes - in[1].to(torch::kChar),
                                    (in[1] > 0) + (in[1] < 3),
                                    in[1] / 2,
                                    in[1].remainder(-4),
                                    in[1].div(2, "floor"),
                                    in[0].relu(),
                                    in[0].max(),
                                    in[0].argmin(),
                                    in[0].clamp(0, 1),
                                    in[0].signbit(),
                                    std::get<1>(in[0].sort()),
                                    in[0].to(torch::kDouble).sum(),
                                    in[2].sum(0),
                                    in[2].mean(),
                                    in[2].t().mm(in[2]),
                                    torch::cat({in[2].flatten(), in[0]})};
                   });
}

TEST_F(TrainingOps, AWrongCallGetsPyTorchsError) {
  const std::vector<std::function<void(const Tensor&)>> calls{
      [](const Tensor& x) { x.mm(x); },
      [](const Tensor& x) { x.add(x.t()); },
      [](const Tensor& x) { x.sum(2); },
      [](const Tensor& x) { x[0].add_(x); },
      [](const Tensor& x) { x.to(torch::kLong).mul_(0.5); },
      [](const Tensor& x) { x.slice(0, 0, 0).amax(0); },
      [](const Tensor& x) { x[0].expand({2, 3}).add_(1); }};
  for (const auto& call : calls) {
    const std::string expected = fs::testing::error_of([&] { call(torch::ones({2, 3})); });
    EXPECT_NE(expected, fs::testing::error_of([] {}));
    EXPECT_EQ(fs::testing::error_of([&] { call(torch::ones({2, 3}, fs::testing::device())); }),
              expected);
  }
  EXPECT_THAT(
      fs::testing::error_of([] { torch::ones({2}, fs::testing::device()).add(torch::ones({2})); }),
      testing::HasSubstr("same device"));
}

}  // namespace
