// Handlers decide alike on all ranks.

#include <numeric>

#include "tests/distributed/helpers.h"
#include "tests/handlers/helpers.h"

namespace {

using namespace fs::testing;
using ::testing::HasSubstr;
namespace events = fs::events;
namespace nn = torch::nn;

TEST(Handlers, AnAverageStartsFromTheWeightsOfTheFirstBroadcast) {
  const nn::Linear model = scalar_model(rank() == 0 ? 1 : 100);
  auto trainer =
      fs::create_supervised_trainer(model, fs::SGD(model->parameters(), 0), nn::MSELoss());
  const fs::EMAHandler ema(model, {.momentum = 0.01});
  ema.attach(trainer);
  trainer.run(ones_with_target(0, 3));
  EXPECT_EQ(weight_of(ema.ema_model()), 1);
}

double last_loss(const fs::EngineBase& engine) {
  return static_cast<const fs::SupervisedEngine&>(engine).state().output.loss.item<double>();
}

// Rank 0's target is where the weight starts, so its loss rises while the others' fall.
double own_target() { return rank() == 0 ? 0 : 10; }

TEST(Handlers, APlateauOnEachRanksOwnLossFollowsTheMean) {
  const nn::Linear model = scalar_model(0);
  fs::SGD optimizer(model->parameters(), 0.1);
  auto trainer = fs::create_supervised_trainer(model, optimizer, nn::MSELoss());
  fs::ReduceLROnPlateauScheduler(trainer, optimizer, last_loss,
                                 {.factor = 0.5, .patience = 0, .threshold = 0.1})
      .attach(trainer, events::epoch_completed);
  trainer.run(ones_with_target(own_target()), {.max_epochs = 8});

  const double others = (ranks() - 1.0) / ranks();
  double weight = 0;
  double rate = 0.1;
  double best = std::numeric_limits<double>::infinity();
  for (int epoch = 0; epoch < 8; ++epoch) {
    const double loss = (1 - others) * weight * weight + others * (weight - 10) * (weight - 10);
    weight -= rate * 2 * (weight - 10 * others);
    if (loss < 0.9 * best) {
      best = loss;
    } else {
      rate /= 2;
    }
  }
  EXPECT_LT(rate, 0.1);
  EXPECT_EQ(rate_of(optimizer), rate);
  EXPECT_NEAR(weight_of(model), weight, 1e-4);
  EXPECT_TRUE(is_same_on_all_ranks(model->weight));
}

TEST(Handlers, EarlyStoppingOnEachRanksOwnLossFollowsTheMean) {
  const nn::Linear model = scalar_model(0);
  auto trainer =
      fs::create_supervised_trainer(model, fs::SGD(model->parameters(), 0.1), nn::MSELoss());
  fs::EarlyStopping(trainer, last_loss, {.patience = 1, .goal = fs::Goal::minimize})
      .attach(trainer, events::epoch_completed);
  EXPECT_EQ(trainer.run(ones_with_target(own_target()), {.max_epochs = 6}).epoch, 6);
}

// Two epochs over 24 samples, of which each rank reads its own share, as from a loader that is not
// Firesteel's. It returns this rank's samples.
std::vector<int> read_own_share(const std::filesystem::path& folder,
                                const fs::EventSet& stop = {}) {
  std::vector<int> share;
  for (int sample = rank(); sample < 24; sample += ranks()) share.push_back(sample);
  std::vector<int> seen;
  auto engine = fs::make_engine<int>([&](int sample) { seen.push_back(sample); });
  engine.share_with_ranks();
  engine.on(stop, [&] { engine.terminate(); });
  fs::save_and_resume(engine, folder, {.quiet = true});
  engine.run(share, {.max_epochs = 2});
  return seen;
}

TEST(ForeignData, IsRefusedInMidEpochOnAnotherNumberOfRanks) {
  const SharedFolder folder;
  std::vector<int> seen = read_own_share(folder.path(), events::iteration_completed.once(2));
  dist::one_rank_only([&] {
    EXPECT_THAT(error_of([&] { read_own_share(folder.path()); }), HasSubstr("number of ranks"));
  })();
  dist::barrier();
  std::ranges::copy(read_own_share(folder.path()), std::back_inserter(seen));
  ASSERT_EQ(std::ssize(seen), 48 / ranks());
  for (int i = 0; i < std::ssize(seen); ++i) EXPECT_EQ(seen[i], (rank() + i * ranks()) % 24);
}

TEST(ForeignData, OfTheSameLengthIsRefusedInMidEpochToo) {
  const SharedFolder folder;
  const auto run = [&] {
    auto engine = fs::make_engine<int>([](int /*batch*/) {});
    engine.share_with_ranks();
    engine.on(events::iteration_completed.once(2), [&] { engine.terminate(); });
    fs::save_and_resume(engine, folder.path(), {.quiet = true});
    engine.run(std::vector(4, rank()));
  };
  dist::one_rank_only(run)();
  dist::barrier();
  EXPECT_THAT(error_of(run), HasSubstr("number of ranks"));
}

TEST(ForeignData, GoesOnAfterAnEpochOnAnotherNumberOfRanks) {
  const SharedFolder folder;
  read_own_share(folder.path(), events::epoch_completed.once(1));
  dist::one_rank_only([&] {
    std::vector<int> all(24);
    std::iota(all.begin(), all.end(), 0);
    EXPECT_EQ(read_own_share(folder.path()), all);
  })();
}

}  // namespace
