#include "firesteel/train/activation_checkpoint.h"

#include <c10/core/CPUAllocator.h>
#include <torch/torch.h>

#include "firesteel/amp/autocast.h"
#include "tests/support/support.h"

namespace {

using fs::testing::close;
using fs::testing::device;
using fs::testing::error_of;
using ::testing::HasSubstr;
namespace nn = torch::nn;

at::Tensor leaf(at::IntArrayRef shape) { return at::randn(shape).to(device()).requires_grad_(); }

TEST(ActivationCheckpoint, GivesTheSameGradientsWithDropoutAndAutocast) {
  for (const auto mode : {fs::AmpMode::off, fs::AmpMode::bf16}) {
    const auto results = [&](bool checkpointed) {
      torch::manual_seed(1);
      nn::Sequential block(nn::Linear(8, 8), nn::BatchNorm1d(8), nn::Tanh(), nn::Dropout(0.5),
                           nn::Linear(8, 8));
      block->to(device());
      at::Tensor x = at::randn({4, 8}).to(device());
      {
        const fs::Autocast autocast(device(), mode);
        x = checkpointed ? fs::checkpoint_activations(block, x) : block->forward(x);
      }
      at::dropout(x.to(at::kFloat), 0.5, true).square().sum().backward();
      std::vector<at::Tensor> all = block->buffers();
      for (const at::Tensor& parameter : block->parameters()) all.push_back(parameter.grad());
      all.push_back(at::rand({3}));
      return all;
    };
    const auto plain = results(false);
    const auto checkpointed = results(true);
    for (size_t i = 0; i < plain.size(); ++i)
      EXPECT_TRUE(close(checkpointed[i], plain[i], 0, device().is_cpu() ? 0 : 1e-5)) << i;
  }
}

TEST(ActivationCheckpoint, FollowsCapturedTensorsNestingAndSeveralOutputs) {
  const at::Tensor weight = leaf({3});
  const at::Tensor x = leaf({3});
  weight.register_hook([](const at::Tensor& gradient) { return gradient * 2; });
  const auto gradients = [&](bool checkpointed) {
    const at::Tensor captured = (weight * x).sin();
    const auto inner = [=](const at::Tensor& a) { return (a * weight).exp(); };
    const auto outer = [=](const at::Tensor& a) {
      return std::tuple((checkpointed ? fs::checkpoint_activations(inner, a) : inner(a)) * captured,
                        a, a.argmax(), a.cos());
    };
    const auto [y, same, index, unused] =
        checkpointed ? fs::checkpoint_activations(outer, x) : outer(x);
    EXPECT_EQ(index.scalar_type(), at::kLong);
    return torch::autograd::grad({(y + same + captured).sum()}, {weight, x});
  };
  const auto plain = gradients(false);
  const auto checkpointed = gradients(true);
  EXPECT_TRUE(close(checkpointed[0], plain[0]));
  EXPECT_TRUE(close(checkpointed[1], plain[1]));
}

TEST(ActivationCheckpoint, HasSecondDerivatives) {
  const at::Tensor x = leaf({3});
  const at::Tensor y = fs::checkpoint_activations([](const at::Tensor& a) { return a.pow(3); }, x);
  torch::autograd::grad({y.sum()}, {x}, {}, true, /*create_graph=*/true)[0].sum().backward();
  EXPECT_TRUE(close(x.grad(), x * 6));
}

TEST(ActivationCheckpoint, RefusesWhatItCouldNotRunAgain) {
  const at::Tensor weight = leaf({3});
  const at::Tensor x = at::ones({3}, device());
  EXPECT_THAT(error_of([&] {
                fs::checkpoint_activations([=](const at::Tensor& a) { return a.relu_() * weight; },
                                           x);
              }),
              HasSubstr("changed them in place"));
  const at::Tensor y =
      fs::checkpoint_activations([=](const at::Tensor& a) { return a * weight; }, x);
  weight.detach().add_(1);
  EXPECT_THAT(error_of([&] { y.sum().backward(); }), HasSubstr("modified by an inplace operation"));
}

// Counts the bytes of the CPU tensors that are made while it lives.
class PeakMemory final : c10::Allocator {
 public:
  PeakMemory() { c10::SetCPUAllocator(this); }
  ~PeakMemory() override { c10::SetCPUAllocator(inner_); }

  int64_t peak = 0;

 private:
  struct Block {
    c10::DataPtr data;
    int64_t bytes;
    int64_t* live;
    ~Block() { *live -= bytes; }
  };

  c10::DataPtr allocate(size_t bytes) override {
    auto* block = new Block{inner_->allocate(bytes), static_cast<int64_t>(bytes), &live_};
    peak = std::max(peak, live_ += block->bytes);
    return {block->data.get(), block, [](void* context) { delete static_cast<Block*>(context); },
            c10::kCPU};
  }
  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }

  c10::Allocator* inner_ = c10::GetCPUAllocator();
  int64_t live_ = 0;
};

TEST(ActivationCheckpoint, LowersThePeakOfMemory) {
  if (!device().is_cpu()) GTEST_SKIP() << "it counts the CPU's allocations";
  const auto peak_of = [](bool checkpointed) {
    const PeakMemory memory;
    {
      std::vector<nn::Sequential> blocks(8);
      at::Tensor x = at::randn({2048, 32});
      for (nn::Sequential& block : blocks) {
        for (int layer = 0; layer < 8; ++layer)
          block->extend(*nn::Sequential(nn::Linear(32, 32), nn::Tanh()));
        x = checkpointed ? fs::checkpoint_activations(block, x) : block->forward(x);
      }
      x.sum().backward();
    }
    return memory.peak;
  };
  const int64_t plain = peak_of(false);
  const int64_t checkpointed = peak_of(true);
  std::cout << "peak bytes: " << plain << " plain, " << checkpointed << " checkpointed\n";
  // 64 activations, against the 8 of one block, the 8 between blocks and a few gradients.
  EXPECT_LT(checkpointed * 3, plain);
}

// One power iteration for each forward pass, as spectral norm does.
struct SpectralLinear : nn::Module {
  at::Tensor forward(const at::Tensor& x) {
    {
      const at::NoGradGuard no_grad;
      const at::Tensor next = weight.mv(weight.t().mv(u));
      u.copy_(next / next.norm());
    }
    return x.mm(weight / weight.t().mv(u.clone()).norm());
  }

  at::Tensor weight = register_parameter("weight", at::randn({3, 3}).to(device()));
  at::Tensor u = register_buffer("u", at::randn({3}).to(device()));
};

TEST(ActivationCheckpoint, TheRerunSeesABufferAsTheFirstRunFoundIt) {
  const auto results = [](bool checkpointed) {
    torch::manual_seed(1);
    SpectralLinear layer;
    at::Tensor x = at::randn({2, 3}).to(device());
    for (int use = 0; use < 2; ++use) {
      x = checkpointed ? fs::checkpoint_activations(layer, x) : layer.forward(x);
    }
    x.square().sum().backward();
    return at::cat({layer.weight.grad().flatten(), layer.u});
  };
  EXPECT_TRUE(close(results(true), results(false)));
}

TEST(ActivationCheckpoint, UpdatesABatchNormBehindALambdaOnce) {
  nn::BatchNorm1d norm(1);
  norm->to(device());
  const at::Tensor x = torch::tensor({{9.0F}, {11.0F}}).to(device());
  fs::checkpoint_activations([&](const at::Tensor& input) { return norm(input); }, x)
      .sum()
      .backward();
  EXPECT_FLOAT_EQ(norm->running_mean.item<float>(), 1);
  EXPECT_EQ(norm->num_batches_tracked.item<int64_t>(), 1);
}

}  // namespace
