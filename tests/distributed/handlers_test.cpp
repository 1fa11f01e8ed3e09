// Handlers decide alike on all ranks.

#include <forward_list>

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

std::vector<int64_t> share_of_24(int readers, int epochs = 1) {
  std::vector<int64_t> share;
  for (int i = rank(); i < 24 * epochs; i += readers) share.push_back(i % 24);
  return share;
}

enum class OwnData : uint8_t { sized, unsized, loader };

struct ShareOptions {
  OwnData kind = OwnData::sized;
  fs::EventSet stop;
  bool loads_first = false;
};

// Three epochs, in which each of the `readers` ranks has its share as data of its own. It returns
// this rank's samples.
std::vector<int64_t> read_own_share(const std::filesystem::path& folder, int readers,
                                    const ShareOptions& options = {}) {
  Batches share;
  for (const int64_t sample : share_of_24(readers))
    share.emplace_back(torch::tensor(sample), torch::tensor(0));
  std::vector<int64_t> seen;
  auto engine = fs::make_engine<torch::data::Example<>>(
      [&](const torch::data::Example<>& batch) { seen.push_back(batch.data.item<int64_t>()); });
  engine.share_with_ranks();
  engine.on(options.stop, [&] { engine.terminate(); });
  const fs::ResumeHandle saved = fs::save_and_resume(engine, folder, {.quiet = true});
  if (options.loads_first) saved.load();
  if (options.kind == OwnData::sized) {
    engine.run(share, {.max_epochs = 3});
  } else if (options.kind == OwnData::unsized) {
    engine.run(std::forward_list(share.begin(), share.end()), {.max_epochs = 3});
  } else {
    const at::Tensor samples = torch::tensor(share_of_24(readers));
    engine.run(fs::TensorLoader(samples, samples, {.sharding = fs::Sharding::never}),
               {.max_epochs = 3});
  }
  return seen;
}

TEST(ForeignData, IsRefusedInMidEpochOnAnotherNumberOfRanks) {
  for (const OwnData kind : {OwnData::sized, OwnData::unsized, OwnData::loader}) {
    SCOPED_TRACE(static_cast<int>(kind));
    const SharedFolder folder;
    std::vector<int64_t> seen =
        read_own_share(folder.path(), ranks(), {kind, events::iteration_completed.once(2)});
    dist::one_rank_only([&] {
      EXPECT_THAT(error_of([&] { read_own_share(folder.path(), 1, {kind}); }),
                  HasSubstr("number of ranks"));
    })();
    dist::barrier();
    std::ranges::copy(read_own_share(folder.path(), ranks(), {kind}), std::back_inserter(seen));
    EXPECT_EQ(seen, share_of_24(ranks(), 3));
  }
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

TEST(ForeignData, GoesOnBetweenEpochsOnFewerRanksAndOnMore) {
  const int all = ranks();
  for (const OwnData kind : {OwnData::sized, OwnData::unsized, OwnData::loader}) {
    for (const bool loads_first : {false, true}) {
      SCOPED_TRACE(c10::str(static_cast<int>(kind), ' ', loads_first));
      const SharedFolder folder;
      read_own_share(folder.path(), all, {kind, events::epoch_completed});
      // Sized data is known to be at its end after the last batch.
      const fs::EventSet stop = kind == OwnData::unsized
                                    ? events::epoch_completed.once(2)
                                    : events::iteration_completed.once(24 / all + 24);
      dist::one_rank_only([&] {
        EXPECT_EQ(read_own_share(folder.path(), 1, {kind, stop, loads_first}), share_of_24(1));
      })();
      dist::barrier();
      EXPECT_EQ(read_own_share(folder.path(), all, {kind, {}, loads_first}), share_of_24(all));
    }
  }
}

}  // namespace
