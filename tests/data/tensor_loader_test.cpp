#include "firesteel/data/tensor_loader.h"

#include "firesteel/devices/device.h"
#include "firesteel/engine/engine.h"
#include "tests/support/support.h"

namespace {

using fs::testing::close;
using fs::testing::error_of;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

fs::TensorLoader counting_loader(int64_t size, const fs::TensorLoaderOptions& options) {
  const auto rows = torch::arange(size);
  return {rows.to(fs::testing::device()), (rows * 10).to(fs::testing::device()), options};
}

void append_rows(std::vector<int64_t>& seen, const torch::data::Example<>& batch) {
  const auto rows = batch.data.cpu();
  EXPECT_TRUE(close(batch.target, rows * 10));
  seen.insert(seen.end(), rows.data_ptr<int64_t>(), rows.data_ptr<int64_t>() + rows.numel());
}

std::vector<int64_t> pass_of(fs::TensorLoader& loader) {
  std::vector<int64_t> seen;
  for (const auto& batch : loader) append_rows(seen, batch);
  return seen;
}

static_assert(std::ranges::input_range<fs::TensorLoader> && fs::Stateful<fs::TensorLoader>);

TEST(TensorLoader, KeepsOrDropsAShortLastBatch) {
  auto kept = counting_loader(5, {.batch_size = 2});
  EXPECT_EQ(kept.size(), 3);
  EXPECT_THAT(pass_of(kept), ElementsAre(0, 1, 2, 3, 4));
  auto dropped = counting_loader(5, {.batch_size = 2, .drop_last = true});
  EXPECT_EQ(dropped.size(), 2);
  EXPECT_THAT(pass_of(dropped), ElementsAre(0, 1, 2, 3));
}

TEST(TensorLoader, OrderDependsOnSeedAndPassAlone) {
  auto first = counting_loader(20, {.batch_size = 4, .shuffle = true, .seed = 1});
  auto second = counting_loader(20, {.batch_size = 5, .shuffle = true, .seed = 1});
  auto other = counting_loader(20, {.batch_size = 4, .shuffle = true, .seed = 2});
  const auto pass = pass_of(first);
  EXPECT_EQ(std::set(pass.begin(), pass.end()).size(), 20U);
  EXPECT_EQ(pass, pass_of(second));
  EXPECT_NE(pass, pass_of(other));
  EXPECT_NE(pass, pass_of(first));
}

TEST(TensorLoader, DefaultSeedFollowsManualSeed) {
  const auto pass_after = [](uint64_t seed) {
    torch::manual_seed(seed);
    auto loader = counting_loader(20, {.batch_size = 4, .shuffle = true});
    return pass_of(loader);
  };
  EXPECT_EQ(pass_after(1), pass_after(1));
  EXPECT_NE(pass_after(1), pass_after(2));
}

TEST(TensorLoader, ResumesAtEveryIteration) {
  const auto run = [](uint64_t seed, int64_t stop, fs::Dict& state) {
    std::vector<int64_t> seen;
    fs::Engine<torch::data::Example<>> engine([&](auto& batch) { append_rows(seen, batch); });
    engine.on(fs::events::iteration_completed, [&](auto& self) {
      if (self.state().iteration == stop) self.terminate();
    });
    if (!state.empty()) engine.load_state_dict(state);
    engine.run(counting_loader(7, {.batch_size = 3, .shuffle = true, .seed = seed}),
               {.max_epochs = 3});
    state = engine.state_dict();
    return seen;
  };
  fs::Dict none;
  const auto whole = run(1, -1, none);
  for (int64_t stop = 1; stop < 9; ++stop) {
    fs::Dict state;
    auto seen = run(1, stop, state);
    for (const int64_t row : run(99, -1, state)) seen.push_back(row);
    EXPECT_EQ(seen, whole) << "stopped at " << stop;
  }
}

TEST(TensorLoader, NamesWhatDiffersFromTheSavedRun) {
  const fs::Dict state = counting_loader(10, {.batch_size = 5}).state_dict();
  EXPECT_THAT(error_of([&] { counting_loader(10, {.batch_size = 6}).load_state_dict(state); }),
              HasSubstr("the batch size was 5 in the saved run and is 6"));
  EXPECT_THAT(error_of([&] { counting_loader(9, {.batch_size = 5}).load_state_dict(state); }),
              HasSubstr("the data's length was 10 in the saved run and is 9"));
}

TEST(TensorLoader, TakesAnyNumberOfTensorsAndGivesCopies) {
  const auto rows = torch::arange(4.0);
  fs::TensorListLoader loader({rows, rows + 1, rows + 2}, {.batch_size = 2});
  const auto batch = *loader.resume_at(1);
  EXPECT_TRUE(close(batch[2], torch::tensor({4.0, 5.0})));
  batch[0].zero_();
  EXPECT_TRUE(close(rows, torch::arange(4.0)));
}

TEST(TensorLoader, RefusesBadArguments) {
  EXPECT_THAT(error_of([] { fs::TensorLoader(torch::ones({3, 2}), torch::ones({4})); }),
              HasSubstr("shapes [3, 2] and [4]"));
  EXPECT_THAT(error_of([] { counting_loader(3, {.batch_size = 0}); }), HasSubstr("batch_size"));
  EXPECT_THAT(error_of([] { counting_loader(3, {}).resume_at(4); }), HasSubstr("from 0 to 3"));
}

TEST(TensorLoader, CompilesOnceOnXla) {
  if (!fs::testing::device().is_xla()) GTEST_SKIP() << "only XLA compiles";
  auto loader = counting_loader(12, {.batch_size = 3, .shuffle = true});
  auto batch = loader.begin();
  std::vector<int64_t> seen;
  append_rows(seen, *batch);
  const int64_t compiles = fs::xla_report().compiles;
  pass_of(loader);
  EXPECT_EQ(fs::xla_report().compiles, compiles);
}

}  // namespace
