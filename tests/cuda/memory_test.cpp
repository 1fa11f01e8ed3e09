// What CUDA graphs and the loader take of a GPU's memory.

#include <c10/core/CachingDeviceAllocator.h>
#include <torch/torch.h>

#include "firesteel/data/data_loader.h"
#include "firesteel/devices/device.h"
#include "firesteel/optim/fused.h"
#include "firesteel/train/predictor.h"
#include "firesteel/train/trainer.h"
#include "tests/support/support.h"

namespace firesteel::testing {
namespace {

constexpr int64_t kWidth = 2048;
constexpr int64_t kRows = 16384;  // An activation has 128 MiB.

class CudaMemory : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!device().is_cuda()) GTEST_SKIP() << "only a GPU has this allocator";
    model->to(device());
  }

  static c10::DeviceAllocator& allocator() { return *c10::getDeviceAllocator(c10::kCUDA); }

  /// The most that the allocator held during `action`, beyond what it held before.
  static int64_t peak_of(const std::function<void()>& action) {
    wait(device());
    allocator().emptyCache();
    allocator().resetPeakStats(device().index());
    const int64_t before = allocator().getDeviceStats(device().index()).reserved_bytes[0].current;
    action();
    wait(device());
    return allocator().getDeviceStats(device().index()).reserved_bytes[0].peak - before;
  }

  static torch::data::Example<> batch_of(int64_t rows) {
    return {torch::ones({rows, 8}, device()), torch::ones({rows, 8}, device())};
  }

  SupervisedEngine trainer(bool capture) {
    return create_supervised_trainer(model, SGD(model->parameters(), 1e-4), torch::nn::MSELoss(),
                                     {.capture = capture, .keep_gradients = false});
  }

  torch::nn::Sequential model{torch::nn::Linear(8, kWidth),      torch::nn::Tanh(),
                              torch::nn::Linear(kWidth, kWidth), torch::nn::Tanh(),
                              torch::nn::Linear(kWidth, kWidth), torch::nn::Tanh(),
                              torch::nn::Linear(kWidth, 8)};
};

TEST_F(CudaMemory, AGraphTakesThePlaceOfItsWarmUp) {
  const auto peak = [&](bool capture) {
    return peak_of([&] { trainer(capture).run(std::vector(3, batch_of(kRows))); });
  };
  const int64_t plain = peak(false);
  EXPECT_LT(peak(true), plain * 7 / 4);
}

TEST_F(CudaMemory, ShapesShareTheirActivationsAndGradients) {
  auto captured = trainer(true);
  const auto held_after = [&](int64_t rows) {
    for (int i = 0; i < 3; ++i) captured.step(batch_of(rows));
    wait(device());
    allocator().emptyCache();
    return allocator().getDeviceStats(device().index()).reserved_bytes[0].current;
  };
  const int64_t of_one = held_after(kRows);
  for (int64_t less = 1; less < 6; ++less) held_after(kRows - less);
  EXPECT_LT(held_after(kRows - 6), of_one + kRows * kWidth * 4);
}

TEST_F(CudaMemory, AGraphOutlivesAnotherOfItsStream) {
  at::Tensor shift = torch::zeros({}, device());
  const auto function = [&](const at::Tensor& x) {
    return model->forward(x.size(0) == 1 ? x + shift : x);
  };
  const Predictor predictor(function, {.capture = true});
  const torch::NoGradGuard no_grad;
  const at::Tensor x = torch::randn({64, 8}, device());
  const at::Tensor expected = function(x);
  for (int round = 0; round < 4; ++round) {
    shift = shift + 1;  // The graph for one row is then destroyed and captured anew.
    predictor(torch::ones({1, 8}, device()));
    allocator().emptyCache();
    const at::Tensor noise = torch::full({int64_t{16} << 20U}, NAN, device());
    EXPECT_TRUE(close(predictor(x), expected, 1e-3, 1e-4)) << round;
    EXPECT_TRUE(noise.isnan().all().item<bool>()) << round;
  }
}

TEST_F(CudaMemory, TheLoaderHoldsOnlyTheBatchesThatAreAhead) {
  constexpr int64_t kNumbers = int64_t{8} << 20U;
  const auto sample = [](int64_t /*index*/) { return torch::zeros({kNumbers}); };
  const int64_t peak = peak_of([&] {
    DataLoader loader(48, sample, {.batch_size = 1, .workers = 1, .device = device()});
    for (const auto& batch : loader) EXPECT_EQ(batch.sum().item<double>(), 0);
  });
  EXPECT_LT(peak, 12 * kNumbers * 4);
}

}  // namespace
}  // namespace firesteel::testing
