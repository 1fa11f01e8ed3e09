#include <torch/torch.h>

#include <thread>

#include "firesteel/firesteel.h"
#include "tests/support/support.h"

namespace {

torch::nn::Sequential two_layers() {
  return torch::nn::Sequential(torch::nn::Linear(64, 64), torch::nn::BatchNorm1d(64));
}

// An engine whose step sets every tensor of `model` to the iteration, one after the other.
fs::Engine<> stamping(torch::nn::Sequential model) {
  model->to(fs::testing::device());
  return fs::Engine<>([model](fs::EngineBase& self) {
    for (const auto& [name, value] : fs::state_dict(model))
      value.as<at::Tensor>().fill_(self.state().iteration);
    self.fire(fs::events::optimizer_stepped);
  });
}

// The one value of all of the model's tensors, or -1.
int64_t stamp_of(const torch::nn::Sequential& model) {
  const at::Tensor first = model->parameters()[0][0][0];
  for (const auto& [name, value] : fs::state_dict(model)) {
    if (value.as<at::Tensor>().ne(first).any().item<bool>()) return -1;
  }
  return first.item<int64_t>();
}

TEST(WeightSnapshots, ThreadsSeeOnlyWholeStepsAndCanStopTheRun) {
  constexpr int kReaders = 3;
  const auto model = two_layers();
  auto engine = stamping(model);
  const fs::WeightSnapshots snapshots(model);
  snapshots.attach(engine);
  std::atomic<int> satisfied = 0;
  std::vector<std::jthread> readers;
  while (readers.size() < kReaders) {
    readers.emplace_back([&, copy = two_layers()](const std::stop_token& stop) {
      for (int64_t seen = 1, loads = 1; snapshots.wait_for_newer(seen, stop); ++loads) {
        const int64_t before = std::exchange(seen, snapshots.load_into(copy));
        EXPECT_GT(seen, before);
        EXPECT_EQ(stamp_of(copy), seen - 1);
        if (loads == 50 && ++satisfied == kReaders) engine.terminate();
      }
    });
  }
  engine.run({.epoch_length = INT32_MAX});
  EXPECT_EQ(satisfied, kReaders);
}

TEST(WeightSnapshots, FollowTheirEventsAndAResumedRun) {
  const fs::testing::TemporaryFolder folder;
  const auto copy = two_layers();
  for (const int64_t stamp : {4, 5}) {  // The second run only loads the end of the first.
    const auto model = two_layers();
    auto engine = stamping(model);
    const fs::WeightSnapshots snapshots(model);
    snapshots.attach(engine, fs::events::optimizer_stepped.every(2));
    fs::save_and_resume(engine, folder.path(), {.objects = {{"model", model}}, .quiet = true});
    engine.run({.epoch_length = 5});
    snapshots.load_into(copy);
    EXPECT_EQ(stamp_of(copy), stamp);
  }
}

}  // namespace
