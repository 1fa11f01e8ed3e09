// Trains with logging, evaluation and checkpoints on, and watches what the process holds.

#include <malloc.h>
#include <torch/torch.h>

#include <fstream>
#include <thread>

#include "firesteel/firesteel.h"
#include "tests/support/support.h"

namespace {

using namespace std::chrono_literals;
namespace nn = torch::nn;

struct Held {
  int64_t iteration;
  int64_t resident_bytes;
  int64_t heap_bytes;
  int64_t threads;
  int64_t files;
  int64_t mappings;
};

int64_t entries_in(const std::filesystem::path& folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}

Held held_at(int64_t iteration) {
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  std::ifstream maps("/proc/self/maps");
  const auto heap = mallinfo2();
  return {iteration,
          pages * sysconf(_SC_PAGESIZE),
          static_cast<int64_t>(heap.uordblks + heap.hblkhd),
          entries_in("/proc/self/task"),
          entries_in("/proc/self/fd"),
          std::count(std::istreambuf_iterator<char>(maps), {}, '\n')};
}

// One sample for each epoch. The step pauses, so that a soak can run beside other tests.
std::vector<Held> soak(std::chrono::seconds duration, const fs::testing::TemporaryFolder& folder) {
  const torch::Tensor x = torch::randn({1000, 8});
  const torch::Tensor y = x.argmax(1);
  fs::TensorLoader data(x, y, {.batch_size = 16, .shuffle = true});
  fs::TensorLoader held_out(x.slice(0, 0, 40), y.slice(0, 0, 40), {.batch_size = 16});
  nn::Sequential model(nn::Linear(8, 16), nn::BatchNorm1d(16), nn::Dropout(0.1), nn::Linear(16, 8));
  model->to(fs::testing::device());
  fs::AdamW optimizer(model->parameters(), 1e-2);

  auto trainer =
      fs::create_supervised_trainer(model, optimizer, nn::CrossEntropyLoss(),
                                    {.gradient_accumulation_steps = 2, .clip_grad_norm = 1.0});
  auto evaluator = fs::create_supervised_evaluator(model);
  fs::Accuracy().attach(evaluator, "accuracy");
  trainer.on(fs::events::epoch_completed, [&] { evaluator.run(held_out); });
  trainer.on(fs::events::iteration_completed, [] { std::this_thread::sleep_for(5ms); });

  fs::Logger logger(trainer, {.folder = folder.path()});
  logger.attach(trainer, {.tag = "train", .every = 10});
  logger.attach(evaluator, {.tag = "test"});
  trainer.on(fs::events::epoch_completed.every(10),
             [&] { logger.log_histogram("weights", model->parameters().front()); });
  fs::save_and_resume(trainer, folder / "last");
  evaluator.on(fs::events::completed,
               fs::ModelCheckpoint({{"model", model}}, folder / "best",
                                   {.score_name = "accuracy", .global_step_transform = [&](auto&) {
                                      return trainer.state().iteration;
                                    }}));

  std::vector<Held> samples;
  samples.reserve(duration / 5ms / data.size() + 1);
  const auto end = std::chrono::steady_clock::now() + duration;
  trainer.on(fs::events::epoch_completed, [&] {
    samples.push_back(held_at(trainer.state().iteration));
    if (std::chrono::steady_clock::now() > end && samples.size() >= 8) trainer.terminate();
  });
  trainer.run(data, {.max_epochs = 1'000'000});
  EXPECT_GT(evaluator.state().metrics.get<double>("accuracy"), 0.5);
  return samples;
}

// How much more the last quarter holds than the second, which comes after the warm-up. The least
// of each is compared, since a write in the background holds more for a moment.
int64_t growth(const char* name, const std::vector<Held>& samples, int64_t Held::* what) {
  const size_t quarter = samples.size() / 4;
  const int64_t early =
      std::ranges::min(std::span(samples).subspan(quarter, quarter), {}, what).*what;
  const int64_t late = std::ranges::min(std::span(samples).last(quarter), {}, what).*what;
  std::cout << name << ": " << early << " to " << late << '\n';
  return late - early;
}

TEST(Soak, TenMinutesLeaveMemoryThreadsAndFilesFlat) {
  const fs::testing::TemporaryFolder folder;
  const std::vector<Held> samples = soak(10min, folder);
  std::cout << samples.back().iteration << " iterations, " << samples.size() << " epochs\n";
  EXPECT_LE(growth("heap bytes", samples, &Held::heap_bytes), 1 << 20);
  EXPECT_LE(growth("resident bytes", samples, &Held::resident_bytes), 8 << 20);
  EXPECT_LE(growth("threads", samples, &Held::threads), 0);
  EXPECT_LE(growth("open files", samples, &Held::files), 0);
  EXPECT_LE(growth("mappings", samples, &Held::mappings), 8);
  EXPECT_EQ(fs::list_checkpoints(folder / "last").size(), 2);
}

}  // namespace
