// Loaders over more indices than a table of them could hold.

#include <set>

#include "firesteel/data/auto_dataloader.h"
#include "tests/support/memory_cap.h"
#include "tests/support/support.h"

namespace {

using ::testing::ElementsAre;
using Indices = std::vector<int64_t>;

constexpr int64_t kBillion = 1'000'000'000;
constexpr int64_t kLongestTable = int64_t{1} << 24;

fs::DataLoader<Indices> indices(int64_t size, const fs::DataLoaderOptions& options) {
  return {fs::Dataset(size, [](int64_t index) { return index; }),
          [](Indices samples) { return samples; }, options};
}

TEST(HugeLoader, StartsAndResumesWithNoTableOfIndices) {
  const fs::testing::MemoryCap cap(size_t{4} << 30);
  auto in_order = indices(kBillion, {.batch_size = 2});
  EXPECT_THAT(*in_order.begin(), ElementsAre(0, 1));
  EXPECT_THAT(*in_order.resume_at(kBillion / 2 - 1), ElementsAre(kBillion - 2, kBillion - 1));

  for (const bool replacement : {false, true}) {
    const fs::DataLoaderOptions options{
        .batch_size = 1000, .sampler = fs::random_sampler({.replacement = replacement})};
    auto loader = indices(kBillion, options);
    auto batch = loader.begin();
    const Indices first = *batch;
    std::set<int64_t> tenths;
    for (const int64_t index : first) tenths.insert(index / (kBillion / 10));
    EXPECT_THAT(tenths, ElementsAre(0, 1, 2, 3, 4, 5, 6, 7, 8, 9));

    auto resumed = indices(kBillion, options);
    resumed.load_state_dict(loader.state_dict());
    EXPECT_EQ(*resumed.resume_at(1), *++batch);
    EXPECT_NE(*loader.begin(), first);
  }
}

TEST(HugeLoader, RanksTakeTurnsInOneOrder) {
  const fs::testing::MemoryCap cap(size_t{4} << 30);
  const Indices all = *indices(kBillion, {.batch_size = 4, .shuffle = true, .seed = 7}).begin();
  for (const int rank : {0, 1}) {
    const fs::distributed::DistributedProxySampler share(fs::random_sampler(), kBillion,
                                                         {.num_replicas = 2, .rank = rank});
    EXPECT_THAT(*indices(kBillion, {.batch_size = 2, .seed = 7, .sampler = share}).begin(),
                ElementsAre(all[rank], all[rank + 2]));
  }
}

TEST(HugeLoader, TheLazyOrderHasEachIndexOnce) {
  for (const int64_t size : {1, 2, 3, 16, 17, 1000, 4097}) {
    fs::Random random(size);
    const auto index_at = fs::random_sampler().draw_lazily(size, random);
    std::set<int64_t> seen;
    for (int64_t place = 0; place < size; ++place) seen.insert(index_at(place));
    EXPECT_EQ(seen.size(), size);
    EXPECT_EQ(*seen.begin(), 0);
    EXPECT_EQ(*seen.rbegin(), size - 1);
  }
}

// The order of format 1 is the permutation that the seed and the number of the pass give.
Indices first_of_table(int64_t size) {
  Indices order = fs::Random(7, {1}).permutation(size);
  order.resize(4);
  return order;
}

TEST(HugeLoader, AShorterOneKeepsTheOrderOfItsTable) {
  for (const int64_t size : {int64_t{10}, kLongestTable}) {
    EXPECT_EQ(*indices(size, {.batch_size = 4, .shuffle = true, .seed = 7}).begin(),
              first_of_table(size));
  }
}

TEST(HugeLoader, ARunFromFormat1KeepsItsOrderAlsoWhenItIsSavedAgain) {
  constexpr int64_t kSize = kLongestTable + 1;
  const fs::DataLoaderOptions options{.batch_size = 4, .shuffle = true, .seed = 7};
  const Indices earlier = first_of_table(kSize);
  auto loader = indices(kSize, options);
  EXPECT_NE(*loader.begin(), earlier);
  fs::Dict state = loader.state_dict();
  state.erase("lazy");
  state.erase("splits");
  loader.load_state_dict(state);

  auto resumed = indices(kSize, options);
  resumed.load_state_dict(loader.state_dict());
  EXPECT_EQ(*resumed.resume_at(0), earlier);
}

}  // namespace
