#include <thread>

#include "firesteel/data/buckets.h"
#include "firesteel/devices/properties.h"
#include "firesteel/handlers/schedulers/decay.h"
#include "firesteel/optim/fused.h"
#include "firesteel/train/trainer.h"
#include "tests/xla/compare.h"

namespace {

using fs::testing::close;
using fs::testing::device;
using fs::testing::error_of;
using fs::testing::XlaDelta;
using testing::HasSubstr;
using torch::Tensor;

TEST(Runtime, NumbersThatChangeAreInputs) {
  const Tensor x = torch::ones({4, 3}).to(device());
  const auto step = [&](int64_t i) {
    return (x[i] * (0.5 + i) + torch::full({3}, i, x.options())).sum().item<float>();
  };
  step(0);
  const XlaDelta delta;
  for (int64_t i = 1; i < 4; ++i) EXPECT_EQ(step(i), 3 * (0.5 + 2 * i));
  EXPECT_EQ(delta.compiles(), 0);
  EXPECT_EQ(delta.executions(), 3);
}

TEST(Runtime, ACopyOfADonatedBufferSurvivesWithNoCompile) {
  const Tensor x = torch::arange(3.0).to(device());
  x.add_(1);
  fs::sync(device());
  const XlaDelta delta;
  const Tensor copy = x.clone();
  x.add_(1);
  fs::sync(device());
  EXPECT_TRUE(close(copy, torch::arange(3.0) + 1));
  EXPECT_TRUE(close(x, torch::arange(3.0) + 2));
  EXPECT_EQ(delta.compiles(), 0);
}

TEST(Runtime, AnUpdateInPlaceNeedsNoSecondBuffer) {
  if (fs::testing::count_xla_devices() < 4) GTEST_SKIP() << "it needs an XLA device that is unused";
  constexpr int64_t kBytes = 1 << 26;
  const torch::Device spare = fs::device("xla:3");
  const Tensor x = torch::ones({kBytes}, torch::kByte).to(spare);
  x.add_(1);
  fs::wait(spare);
  EXPECT_LT(fs::memory_info(spare).peak, 3 * kBytes / 2);
  EXPECT_EQ(x[7].item<int>(), 2);
}

TEST(Runtime, ALoopThatNeverSyncsIsCut) {
  const XlaDelta delta;
  const Tensor sum = torch::zeros({1}, device());
  const Tensor one = torch::ones({1}).to(device());
  for (int i = 0; i < 30'000; ++i) sum.add_(one);
  EXPECT_GT(delta.executions(), 3);
  EXPECT_LE(delta.compiles(), 2);
  EXPECT_EQ(sum.item<float>(), 30'000);
}

TEST(Runtime, ThreadsShareTheDevice) {
  const Tensor shared = torch::full({8}, 2.0F).to(device());
  std::array<float, 4> totals{};
  {
    std::vector<std::jthread> threads;
    threads.reserve(totals.size());
    for (float& total : totals) {
      threads.emplace_back([&] {
        const Tensor w = torch::zeros({8}, torch::device(device()).requires_grad(true));
        for (int step = 0; step < 10; ++step) {
          (w * shared).sum().backward();
          total = w.grad().sum().item<float>();
        }
      });
    }
  }
  EXPECT_THAT(totals, testing::Each(10 * 8 * 2));
}

TEST(Runtime, TensorsMoveBetweenDevicesAndFiles) {
  if (fs::testing::count_xla_devices() < 2) GTEST_SKIP() << "it needs two XLA devices";
  const Tensor x = torch::arange(6.0).view({2, 3});
  const Tensor second = (x.to(device()) + 1).t().to(fs::device("xla:1")) * 2;
  EXPECT_EQ(second.device().index(), 1);
  std::stringstream file;
  torch::save(second, file);
  Tensor loaded;
  torch::load(loaded, file, torch::kCPU);
  EXPECT_TRUE(close(loaded, (x + 1).t() * 2));
  EXPECT_THAT(error_of([] { torch::ones({1}, torch::Device("xla:15")); }), HasSubstr("has cpu"));
}

TEST(Runtime, AnIndexOutOfRangeThrowsAtTheNextReadOnce) {
  const Tensor scores = torch::zeros({1, 3}).to(device());
  const Tensor loss = torch::nll_loss(scores, torch::tensor({3}).to(device()));
  EXPECT_THAT(error_of([&] { loss.item<float>(); }),
              HasSubstr("nll_loss_forward: expected every target"));
  EXPECT_EQ((scores + 1).sum().item<float>(), 3);
}

// The compiler knows every element of these indices, and works out their comparisons itself.
TEST(Runtime, IntegersThatTheCompilerKnowsAreSigned) {
  fs::testing::expect_as_on_cpu({torch::randn({3, 2})}, [](const fs::testing::Tensors& in) {
    const Tensor& x = in[0];
    const auto longs = x.options().dtype(torch::kLong);
    const Tensor first = torch::arange(1, longs);
    const Tensor last = torch::bitwise_not(first);
    return fs::testing::Tensors{x.index({first}),
                                x.index({last}),
                                x.index({torch::zeros({2}, longs)}),
                                x.index_put({first}, x[1]),
                                x.index_fill(0, first, 7),
                                x.take(last),
                                last < first,
                                last.to(torch::kChar) >= first.to(torch::kChar),
                                last.to(torch::kByte) >= first.to(torch::kByte),
                                torch::remainder(last, last * last + last * last),
                                torch::threshold(last, 0, 5)};
  });
  const Tensor negative = torch::bitwise_not(torch::arange(1, torch::device(device())));
  EXPECT_THAT(error_of([&] { torch::ones({3}, device()).index_select(0, negative).cpu(); }),
              HasSubstr("every index to be in range"));
}

TEST(Runtime, ExhaustedMemoryIsAnExceptionAndLosesNothing) {
  const Tensor kept = torch::ones({2}).to(device());
  kept.mul_(3);
  {
    const Tensor huge = torch::rand({1 << 20, 1}, device()) + torch::rand({1 << 20}, device());
    EXPECT_THAT(error_of([] { fs::wait(device()); }),
                testing::AllOf(HasSubstr("out of memory"), HasSubstr("smaller batch")));
  }
  EXPECT_EQ(kept.sum().item<float>(), 6);
}

TEST(Runtime, BucketsKeepVaryingLengthsToAFewPrograms) {
  const XlaDelta delta;
  for (int64_t length = 1; length <= 32; ++length) {
    EXPECT_EQ(fs::pad_to_bucket(torch::ones({2, length})).to(device()).square().sum().item<float>(),
              2 * length);
  }
  EXPECT_EQ(delta.compiles(), 3);  // 8, 16 and 32.
  EXPECT_TRUE(
      close(fs::pad_to_bucket(torch::ones({1, 1}), {.dim = 0, .sizes = {5, 2}, .value = -1}),
            torch::tensor({{1.0F}, {-1.0F}})));
  EXPECT_THAT(error_of([] { fs::pad_to_bucket(torch::ones({6}), {.sizes = {5}}); }),
              HasSubstr("at most 5"));
}

TEST(Runtime, TwentyThousandStepsLeaveMemoryFlat) {
  constexpr int64_t steps = 20'000;
  namespace nn = torch::nn;
  nn::Sequential model(nn::Linear(16, 64), nn::ReLU(), nn::Linear(64, 64), nn::ReLU(),
                       nn::Linear(64, 4));
  model->to(device());
  fs::AdamW optimizer(model->parameters(), 1e-3);
  auto trainer = fs::create_supervised_trainer(model, optimizer, nn::CrossEntropyLoss());
  fs::WarmupCosineScheduler(optimizer, {.total_steps = steps, .warmup_steps = 10}).attach(trainer);
  XlaDelta warm;
  int64_t host_bytes = 0;
  trainer.on(fs::events::epoch_completed.once(1), [&] {
    warm = {};
    host_bytes = fs::memory_info(torch::kCPU).used.value();
  });
  const std::vector<torch::data::Example<>> data{{torch::randn({32, 16}), torch::randint(4, {32})}};
  trainer.run(data, {.max_epochs = 10, .epoch_length = steps / 10});
  EXPECT_EQ(warm.compiles(), 0);
  constexpr int64_t kWeightChecks = 10;  // One after each epoch.
  EXPECT_EQ(warm.executions(), steps * 9 / 10 + kWeightChecks);
  EXPECT_EQ(warm.reads(), kWeightChecks);
  EXPECT_EQ(fs::xla_report().live_bytes, warm.before.live_bytes);
  EXPECT_LT(fs::memory_info(torch::kCPU).used.value() - host_bytes, 1 << 20);
}

}  // namespace
