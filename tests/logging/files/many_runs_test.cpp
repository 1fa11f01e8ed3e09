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

  // Each run writes the report's page, whose size has a bound. That is left out.
  void expect_linear_cost_from(int64_t runs) {
    if (!bytes_moved()) GTEST_SKIP() << "this kernel has no /proc/self/io";
    double cost = 0;
    const auto cost_until = [&](int64_t last) {
      while (steps < last) {
        cost -= *bytes_moved();
        trainer.run(std::vector{0}, {.more_epochs = 1});
        cost += *bytes_moved() - double(std::filesystem::file_size(folder / "report.html"));
      }
      return cost;
    };
    const double of_few = cost_until(runs);
    EXPECT_LT(cost_until(10 * runs), 12 * of_few);
    expect_one_history();
    EXPECT_EQ(count_files(folder / "checkpoints", ".safetensors"), 2);
    EXPECT_EQ(count_files(folder / "last", ".safetensors"), 2);
  }

  TemporaryFolder folder;
  torch::nn::Linear model{1, 1};
  int64_t steps = 0;
  fs::Engine<int, int64_t> trainer{[this] { return ++steps; }};
};

using SlowManyRuns = ManyRuns;

TEST_F(ManyRuns, OfMoreEpochsCostInProportionToTheirNumber) { expect_linear_cost_from(10); }

TEST_F(SlowManyRuns, OfMoreEpochsCostInProportionToTheirNumber) { expect_linear_cost_from(100); }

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
