#include <torch/torch.h>

#include "firesteel/backends/cpu/memory.h"
#include "firesteel/train/trainer.h"
#include "tests/support/support.h"

namespace firesteel::testing {
namespace {

constexpr int64_t kMegabyte = 1 << 20;

void take_and_free(int64_t bytes) { torch::empty({bytes}, torch::kByte); }

class KeptMemory : public ::testing::Test {
 protected:
  /// A trainer that calls `in_step` in its forward pass.
  SupervisedEngine trainer(const std::function<void()>& in_step,
                           const TrainerOptions<>& options = {}) {
    const auto model = [this, in_step](const at::Tensor& x) {
      in_step();
      return x * weight_;
    };
    return create_supervised_trainer(model, optimizer_, torch::nn::MSELoss(), options);
  }

  std::vector<torch::data::Example<>> batch_{{torch::ones({1}), torch::ones({1})}};

 private:
  at::Tensor weight_ = torch::zeros({1}, torch::requires_grad());
  torch::optim::SGD optimizer_{{weight_}, 0.1};
};

TEST_F(KeptMemory, AStepGetsTheBlockThatTheLastOneFreed) {
  std::vector<const void*> blocks;
  auto engine = trainer([&] { blocks.push_back(torch::empty({10 * kMegabyte}).data_ptr()); });
  engine.run(batch_, {.max_epochs = 3});
  EXPECT_THAT(blocks, ::testing::Each(blocks[0]));
  EXPECT_GE(kept_cpu_memory(), 40 * kMegabyte);
  EXPECT_LT(kept_cpu_memory(), 41 * kMegabyte);
}

TEST_F(KeptMemory, IsReleasedOnRequestAndWithTheLastTrainer) {
  {
    auto engine = trainer([] { take_and_free(kMegabyte); });
    engine.run(batch_);
    release_cpu_memory();
    EXPECT_EQ(kept_cpu_memory(), 0);
    engine.run(batch_);
    EXPECT_GE(kept_cpu_memory(), kMegabyte);
  }
  EXPECT_EQ(kept_cpu_memory(), 0);
}

TEST_F(KeptMemory, IsBoundedByThePeakOfAStep) {
  int64_t bytes = kMegabyte;
  auto engine = trainer([&] { take_and_free(bytes += bytes / 10); });
  engine.run(batch_, {.max_epochs = 45});
  // All of the blocks together are eleven times the last.
  EXPECT_LE(kept_cpu_memory(), 2 * bytes);
}

TEST_F(KeptMemory, LeavesHandlersAndOtherCodeAlone) {
  auto engine = trainer([] {});
  engine.on(events::gradients_ready | events::optimizer_stepped | events::iteration_completed,
            [] { take_and_free(kMegabyte); });
  engine.run(batch_);
  take_and_free(kMegabyte);
  EXPECT_LT(kept_cpu_memory(), kMegabyte);
}

TEST_F(KeptMemory, CanBeTurnedOff) {
  const auto other = trainer([] {});
  auto engine = trainer([] { take_and_free(kMegabyte); }, {.tune_cpu = false});
  engine.run(batch_);
  EXPECT_EQ(kept_cpu_memory(), 0);
}

TEST_F(KeptMemory, ATensorOutlivesItsTrainer) {
  at::Tensor made;
  trainer([&] { made = torch::full({1000}, 3.); }).run(batch_);
  trainer([] { torch::zeros({1000}); }).run(batch_);
  EXPECT_EQ(made.resize_({5000}).slice(0, 0, 1000).sum().item<float>(), 3000);
}

}  // namespace
}  // namespace firesteel::testing
