// An engine that is run once for each epoch keeps one log, at a cost that does not grow.

#include <torch/torch.h>

#include "firesteel/firesteel.h"
#include "tests/logging/csv.h"

namespace {

using namespace fs::testing;
namespace events = fs::events;

// The bytes that this process has read and written, or nothing if the kernel does not count them.
std::optional<double> bytes_moved() {
  std::ifstream counts("/proc/self/io");
  std::string label;
  double read = 0;
  double written = 0;
  if (!(counts >> label >> read >> label >> written)) return std::nullopt;
  return read + written;
}

struct ManyRuns : ::testing::Test {
  ManyRuns() {
    fs::Logger(trainer, {.folder = folder.path()})
        .add(fs::JsonLinesLogger(folder / "metrics.jsonl"))
        .attach(trainer);
    fs::save_and_resume(trainer, folder / "checkpoints", {.quiet = true});
    trainer.on(events::epoch_completed,
               fs::ModelCheckpoint({{"model", model}}, folder / "last", {.n_saved = 2}));
  }

  void run_until(int64_t last, const std::function<fs::RunOptions()>& options) {
    while (steps < last) trainer.run(std::vector{0}, options());
  }

  void expect_one_history() {
    EXPECT_EQ(series_in(folder / "metrics.csv")["output"], counted_to(steps));
    EXPECT_EQ(count_files(folder.path(), "tfevents"), 1);
    EXPECT_EQ(count_files(folder.path(), ".old"), 0);
  }

  TemporaryFolder folder;
  torch::nn::Linear model{1, 1};
  int64_t steps = 0;
  fs::Engine<int, int64_t> trainer{[this] { return ++steps; }};
};

TEST_F(ManyRuns, OfMoreEpochsCostInProportionToTheirNumber) {
  if (!bytes_moved()) GTEST_SKIP() << "this kernel has no /proc/self/io";
  const auto one_more = [] { return fs::RunOptions{.more_epochs = 1}; };
  const double before = *bytes_moved();
  run_until(100, one_more);
  const double of_100 = *bytes_moved() - before;
  run_until(1000, one_more);
  EXPECT_LT(*bytes_moved() - before, 15 * of_100);
  expect_one_history();
  EXPECT_EQ(count_files(folder / "checkpoints", ".safetensors"), 2);
  EXPECT_EQ(count_files(folder / "last", ".safetensors"), 2);
}

TEST_F(ManyRuns, WithARaisedLimitShareOneLog) {
  run_until(10, [&] { return fs::RunOptions{.max_epochs = steps + 1}; });
  expect_one_history();
}

TEST_F(ManyRuns, ThatEachStartFromZeroShareOneLog) {
  run_until(10, [] { return fs::RunOptions{}; });
  expect_one_history();
  EXPECT_EQ(count_files(folder / "last", ".safetensors"), 2);
}

TEST_F(ManyRuns, ThatRestartShareOneLog) {
  run_until(10, [] { return fs::RunOptions{.restart = true}; });
  expect_one_history();
}

}  // namespace
