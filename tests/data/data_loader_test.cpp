#include "firesteel/data/data_loader.h"

#include <atomic>
#include <latch>

#include "firesteel/engine/engine.h"
#include "tests/support/support.h"

namespace {

using fs::testing::close;
using fs::testing::error_of;
using ::testing::DoubleNear;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pointwise;

// Each sample is its index plus a random fraction.
fs::Dataset<double> noisy_indices(int64_t size) {
  return {size, [](int64_t index, fs::Random& random) { return index + random.uniform(); }};
}

torch::Tensor joined_pass(auto& loader) {
  std::vector<torch::Tensor> batches;
  for (const torch::Tensor& batch : loader) batches.push_back(batch.cpu());
  return torch::cat(batches);
}

TEST(DataLoader, ASizeAndAFunctionAreADataSet) {
  const auto get = [](int64_t i) { return std::pair(torch::full({2}, i * 0.5), i); };
  fs::DataLoader loader(3, get, {.batch_size = 2, .workers = 1, .device = fs::testing::device()});
  EXPECT_EQ(loader.size(), 2);
  const torch::data::Example<> batch = *loader.begin();
  EXPECT_EQ(batch.data.device(), fs::testing::device());
  EXPECT_EQ(batch.target.device(), fs::testing::device());
  EXPECT_TRUE(close(batch.data, torch::tensor({{0.0, 0.0}, {0.5, 0.5}})));
  EXPECT_TRUE(close(batch.target, torch::tensor({0, 1})));
}

TEST(DataLoader, OrderAndRandomnessDoNotDependOnTheWorkers) {
  const auto two_passes = [](int64_t workers, uint64_t seed) {
    fs::DataLoader loader(noisy_indices(50),
                          {.batch_size = 4, .shuffle = true, .seed = seed, .workers = workers});
    const auto first = joined_pass(loader);
    return torch::stack({first, joined_pass(loader)});
  };
  const auto alone = two_passes(0, 1);
  for (const int64_t workers : {1, 3, 20}) EXPECT_TRUE(two_passes(workers, 1).equal(alone));
  EXPECT_FALSE(two_passes(0, 2).equal(alone));
  const auto sorted = std::get<0>(alone.sort(1));
  EXPECT_TRUE(close(sorted[0].floor(), torch::arange(50.0)));
  EXPECT_TRUE(sorted[0].ne(sorted[1]).all().item<bool>()) << "each pass draws anew";
}

TEST(DataLoader, WorkersRunTogetherAndStayWithinThePrefetch) {
  std::latch all_three(3);
  std::atomic<int64_t> loaded = 0;
  const auto get = [&](int64_t i) {
    if (i < 3) all_three.arrive_and_wait();
    ++loaded;
    return i;
  };
  {
    fs::DataLoader loader(1000, get, {.workers = 3, .prefetch = 2});
    auto batch = loader.begin();
    EXPECT_EQ(batch->item<int64_t>(), 0);
    while (loaded < 7) std::this_thread::yield();
  }
  EXPECT_EQ(loaded, 7);
}

TEST(DataLoader, ResumeSkipsAheadWithoutLoading) {
  std::atomic<int64_t> loaded = 0;
  const auto counted = noisy_indices(20).map([&](double sample) { return ++loaded, sample; });
  const auto run = [&](int64_t workers, int64_t iterations, fs::Dict& state) {
    std::vector<torch::Tensor> seen;
    fs::Engine<torch::Tensor> engine([&](auto& batch) { seen.push_back(batch); });
    if (!state.empty()) engine.load_state_dict(state);
    engine.run(fs::DataLoader(counted, {.batch_size = 2, .shuffle = true, .workers = workers}),
               {.max_iters = iterations});
    state = engine.state_dict();
    return torch::cat(seen);
  };
  fs::Dict unbroken;
  fs::Dict broken;
  const auto whole = run(0, 20, unbroken);
  torch::manual_seed(0);
  const auto first = run(1, 17, broken);
  loaded = 0;
  EXPECT_TRUE(torch::cat({first, run(3, 20, broken)}).equal(whole));
  EXPECT_EQ(loaded, 6);
}

TEST(DataLoader, WorkersEndWithTheRun) {
  const auto token = std::make_shared<int>();
  fs::Engine<torch::Tensor> engine([] {});
  engine.run(fs::DataLoader(100, [token](int64_t i) { return i; }, {.workers = 2}),
             {.max_iters = 1});
  EXPECT_EQ(token.use_count(), 1);
}

TEST(DataLoader, AWorkersExceptionReachesTheCallerAtItsBatch) {
  const auto get = [](int64_t i) { return i == 2 ? throw std::out_of_range("bad sample") : i; };
  for (const int64_t workers : {0, 2}) {
    fs::DataLoader loader(4, get, {.workers = workers});
    auto batch = loader.begin();
    EXPECT_EQ((++batch)->item<int64_t>(), 1);
    EXPECT_THROW(*++batch, std::out_of_range);
    EXPECT_THROW(*batch, std::out_of_range);
    EXPECT_EQ((++batch)->item<int64_t>(), 3);
    fs::Engine<torch::Tensor> engine([] {});
    EXPECT_THAT(error_of([&] { engine.run(loader); }),
                HasSubstr("the data failed at iteration 3 (epoch 1): bad sample"));
  }
}

TEST(DataLoader, CollatesByDefaultOrByAFunction) {
  const fs::Dataset ragged(3, [](int64_t i) { return torch::ones({i + 1}); });
  const auto pad = [](const std::vector<torch::Tensor>& samples) {
    return torch::nn::utils::rnn::pad_sequence(samples, true);
  };
  fs::DataLoader padded(ragged, pad, {.batch_size = 3});
  EXPECT_TRUE(close(*padded.begin(), torch::ones({3, 3}).tril()));
  EXPECT_THAT(error_of([&] { *fs::DataLoader(ragged, {.batch_size = 3}).begin(); }),
              HasSubstr("got Float [1] and Float [2]"));

  const auto mixed = [](int64_t i) {
    return std::tuple(std::vector{torch::tensor(i)}, i == 1, std::to_string(i));
  };
  const auto [fields, flags, names] = *fs::DataLoader(2, mixed, {.batch_size = 2}).begin();
  EXPECT_TRUE(close(fields.at(0), torch::tensor({0, 1})));
  EXPECT_TRUE(close(flags, torch::tensor({false, true})));
  EXPECT_THAT(names, ElementsAre("0", "1"));
}

TEST(DataLoader, SaysSoWhenItCannotMoveABatch) {
  if (fs::testing::device().is_cpu()) GTEST_SKIP() << "the batch is there already";
  struct Opaque {
    torch::Tensor hidden = torch::ones({1});
  };
  fs::DataLoader loader(1, [](int64_t) { return Opaque(); }, {.device = fs::testing::device()});
  EXPECT_THAT(error_of([&] { *loader.begin(); }), HasSubstr("found no tensor"));
}

TEST(DataLoader, RefusesBadArguments) {
  const auto data = noisy_indices(3);
  EXPECT_THAT(error_of([&] { fs::DataLoader(data, {.workers = -1}); }),
              HasSubstr("workers, got -1"));
  EXPECT_THAT(error_of([&] { fs::DataLoader(data, {.prefetch = 0}); }), HasSubstr("prefetch"));
  EXPECT_THAT(
      error_of([&] { fs::DataLoader(data, {.shuffle = true, .sampler = fs::random_sampler()}); }),
      HasSubstr("got both"));
  EXPECT_THAT(error_of([&] { data.get(3); }), HasSubstr("an index below 3, got 3"));
  EXPECT_THAT(error_of([&] { data.subset(torch::tensor({3})); }), HasSubstr("below 3, got 3"));
  EXPECT_THAT(error_of([] { fs::weighted_sampler(torch::tensor({1.0, -1.0})); }),
              HasSubstr("got -1 at index 1"));
  EXPECT_THAT(error_of([] { fs::random_split(10, {0.5, 0.4}, 0); }), HasSubstr("add up to 1"));
}

TEST(Sampler, DrawsInProportionToTheWeights) {
  constexpr int kDraws = 20000;
  const auto weights = torch::tensor({1.0, 0.0, 3.0, 4.0});
  fs::Random random(1);
  std::vector<double> with(4);
  std::vector<double> without(4);
  const auto many = fs::weighted_sampler(weights, {.count = kDraws, .replacement = true});
  for (const int64_t index : many.draw(4, random)) with[index] += 1.0 / kDraws;
  const auto three = fs::weighted_sampler(weights, {.count = 3});
  for (int i = 0; i < kDraws; ++i) without[three.draw(4, random)[0]] += 1.0 / kDraws;
  const std::vector expected{0.125, 0.0, 0.375, 0.5};
  EXPECT_THAT(with, Pointwise(DoubleNear(0.015), expected));
  EXPECT_THAT(without, Pointwise(DoubleNear(0.015), expected));
  EXPECT_THAT(three.draw(4, random), testing::UnorderedElementsAre(0, 2, 3));
}

TEST(Random, IsSplitMix64AndShufflesEvenly) {
  fs::Random random(0);
  EXPECT_EQ(random.bits(), 0xe220a8397b1dcdaf);
  EXPECT_EQ(random.bits(), 0x6e789e6aa1b965f4);
  std::map<std::vector<int64_t>, double> shares;
  for (int i = 0; i < 12000; ++i) shares[random.permutation(3)] += 1.0 / 12000;
  EXPECT_EQ(shares.size(), 6U);
  EXPECT_THAT(shares, Each(testing::Pair(testing::_, DoubleNear(1.0 / 6, 0.015))));
}

TEST(RandomSplit, GivesEachSampleToOnePartBySeed) {
  const auto parts = fs::random_split(101, {0.7, 0.2, 0.1}, 5);
  EXPECT_THAT((std::array{parts[0].numel(), parts[1].numel(), parts[2].numel()}),
              ElementsAre(71, 20, 10));
  EXPECT_TRUE(close(std::get<0>(torch::cat(parts).sort()), torch::arange(101)));
  EXPECT_FALSE(parts[2].equal(fs::random_split(101, {0.7, 0.2, 0.1}, 6)[2]));
  const fs::Dataset indices(101, [](int64_t i) { return i; });
  fs::DataLoader last(fs::random_split(indices, {0.7, 0.2, 0.1}, 5)[2]);
  EXPECT_TRUE(close(joined_pass(last), parts[2]));
}

TEST(DataLoader, RefusesWorkersThatDrawFromTheDefaultGenerator) {
  using Draw = torch::Tensor (*)();
  for (const Draw draw : std::initializer_list<Draw>{
           [] { return torch::rand({2}); }, [] { return torch::randn({2}); },
           [] { return torch::randint(9, {2}); }, [] { return torch::randperm(9); },
           [] { return torch::dropout(torch::ones({9}), 0.5, true); },
           [] { return torch::ones({9}).multinomial(2); }}) {
    const auto pass = [&](int64_t workers) {
      torch::manual_seed(1);
      fs::DataLoader loader(8, [&](int64_t /*index*/) { return draw(); }, {.workers = workers});
      return joined_pass(loader);
    };
    EXPECT_THAT(error_of([&] { pass(2); }),
                ::testing::AllOf(HasSubstr("default generator"), HasSubstr("random.generator()")));
    EXPECT_TRUE(pass(0).equal(pass(0)));
  }
}

TEST(DataLoader, WorkersDrawTheSameFromEachSamplesGenerator) {
  const auto pass = [](int64_t workers) {
    fs::DataLoader loader(
        20,
        [](int64_t /*index*/, fs::Random& random) { return torch::rand({2}, random.generator()); },
        {.seed = 1, .workers = workers});
    return joined_pass(loader);
  };
  EXPECT_TRUE(pass(3).equal(pass(0)));
}

TEST(DataLoader, MovesTheTensorsOfADict) {
  const auto collate = [](const std::vector<double>& samples) {
    return fs::Dict{{"x", torch::tensor(samples)}, {"size", samples.size()}};
  };
  fs::DataLoader loader(noisy_indices(4), collate,
                        {.batch_size = 2, .workers = 1, .device = fs::testing::device()});
  const fs::Dict batch = *loader.begin();
  EXPECT_EQ(batch.get<torch::Tensor>("x").device(), fs::testing::device());
  EXPECT_TRUE(close(batch.get<torch::Tensor>("x").floor(), torch::arange(2.0)));
}

}  // namespace
