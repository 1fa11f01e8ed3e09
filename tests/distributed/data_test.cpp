// Who sees which sample, and what the metrics make of it.

#include "tests/distributed/helpers.h"

namespace {

using namespace fs::testing;

at::Tensor unchanged(const at::Tensor& x) { return x; }

at::Tensor sorted_from_all_ranks(const std::vector<at::Tensor>& own) {
  const at::Tensor joined = own.empty() ? torch::empty({0}) : torch::cat(own).flatten().cpu();
  return std::get<0>(dist::all_gather(joined).sort());
}

TEST(Evaluation, SeesEachSampleOnce) {
  for (int64_t size = 1; size <= 17; ++size) {
    const at::Tensor ids = torch::arange(size, at::kFloat);
    auto evaluator =
        fs::create_supervised_evaluator([](const at::Tensor& x) { return x * 0; },
                                        {{"mean", fs::MeanAbsoluteError()}}, {.device = device()});
    std::vector<at::Tensor> seen;
    evaluator.on(fs::events::iteration_completed,
                 [&] { seen.push_back(evaluator.state().output.y.cpu()); });
    const auto& state = evaluator.run(fs::TensorLoader(ids, ids, {.batch_size = 5}));
    EXPECT_TRUE(close(sorted_from_all_ranks(seen), ids, 0, 0)) << size;
    EXPECT_DOUBLE_EQ(state.metrics.get<double>("mean"), static_cast<double>(size - 1) / 2);
  }
}

TEST(Evaluation, TakesARankWithNoData) {
  auto evaluator = fs::create_supervised_evaluator([](const at::Tensor& x) { return x * 0; },
                                                   {{"median", fs::MedianAbsoluteError()}});
  evaluator.run(rank() == 0 ? batches_of({{1, 2, 3}}) : Batches());
  EXPECT_EQ(evaluator.state().metrics.get<double>("median"), 2);
}

TEST(Evaluation, MergesMetricsOfEveryKindOfState) {
  const at::Tensor scores = torch::rand({23}).to(device());
  const at::Tensor labels = torch::randint(2, {23}, at::kFloat).to(device());
  const auto metrics = [] {
    return fs::MetricSet{{"sums", fs::RootMeanSquaredError()},
                         {"maximum", fs::MaximumAbsoluteError()},
                         {"moments", fs::PearsonCorrelation()},
                         {"rows", fs::ROC_AUC()},
                         {"derived", fs::MeanAbsoluteError().pow(2)}};
  };
  auto evaluator = fs::create_supervised_evaluator(&unchanged, metrics());
  evaluator.run(fs::TensorLoader(scores, labels, {.batch_size = 7}));
  for (auto [name, whole] : metrics()) {
    whole.update(scores, labels);
    const auto merged = evaluator.state().metrics.get<double>(name);
    EXPECT_NEAR(merged, whole.compute().as<double>(), 1e-6) << name;
    EXPECT_TRUE(is_same_on_all_ranks(torch::tensor(merged, at::kDouble))) << name;
  }
}

auto summing_evaluator() {
  return fs::create_supervised_evaluator([](const at::Tensor& x) { return x * 0; },
                                         {{"sum", fs::ManhattanDistance()}});
}

Batches same_samples_in_own_batches() {
  return rank() == 0 ? batches_of({{1, 2}, {4, 8}, {16}}) : batches_of({{16, 4, 1}, {8}, {2}});
}

TEST(Evaluation, CountsSamplesOnceThatEveryRankHas) {
  auto evaluator = summing_evaluator();
  for (int run = 0; run < 2; ++run) {
    EXPECT_EQ(evaluator.run(same_samples_in_own_batches()).metrics.get<double>("sum"), 31);
  }
  // The same sum on each rank, and the same first batch, but not the same samples.
  const auto own = static_cast<float>(rank());
  EXPECT_EQ(evaluator.run(batches_of({{1}, {10 - own, 20 + own}})).metrics.get<double>("sum"),
            31 * ranks());
  // A loader gives each rank other samples, even if they are alike.
  const at::Tensor ones = column(std::vector<float>(24, 1));
  EXPECT_EQ(
      evaluator.run(fs::TensorLoader(ones, ones, {.batch_size = 12})).metrics.get<double>("sum"),
      24);
}

TEST(Evaluation, AddsUpRanksWhoseSamplesOnlyLookAlike) {
  const auto own = static_cast<float>(rank() % 2);
  const Batches other_labels{{column({1, 2}), column({1 + own, 2 - own})}};
  EXPECT_EQ(summing_evaluator().run(other_labels).metrics.get<double>("sum"), 3 * ranks());

  const auto sum_with = [&]<class X>(const X& x) {
    using Batch = std::pair<X, at::Tensor>;
    auto evaluator = fs::create_supervised_evaluator<Batch>(
        [](const X& /*x*/) { return column({0}); }, {{"sum", fs::ManhattanDistance()}});
    return evaluator.run(std::vector{Batch(x, column({1}))}).metrics.template get<double>("sum");
  };
  struct Position {
    int id = 0;
  };
  EXPECT_EQ(sum_with(std::string("same")), 1);
  EXPECT_EQ(sum_with(std::to_string(rank())), ranks());
  EXPECT_EQ(sum_with(Position{rank()}), ranks());
}

TEST(Evaluation, InsideATrainerLeavesItsMetricsThoseOfAllRanks) {
  torch::nn::Linear model(1, 1);
  model->to(device());
  const auto train =
      fs::supervised_training_step(model, fs::SGD(model->parameters(), 0), torch::nn::MSELoss());
  const auto probe = fs::supervised_evaluation_step(model);
  auto engine =
      fs::make_engine<torch::data::Example<>>([=](fs::EngineBase& self, const auto& batch) {
        train(self, batch);
        probe(self, std::pair(column({1}), column({1})));
        return std::pair(batch.target * 0, batch.target);
      });
  train.attach(engine);
  probe.attach(engine);
  fs::ManhattanDistance().attach(engine, "sum");
  EXPECT_EQ(engine.run(batches_of({{static_cast<float>(rank())}})).metrics.get<double>("sum"),
            ranks() * (ranks() - 1) / 2);
}

TEST(Evaluation, RemembersItsSamplesWhenItIsSavedInMidEpoch) {
  auto first = summing_evaluator();
  first.on(fs::events::iteration_completed.once(1), [&] { first.interrupt(); });
  first.run(same_samples_in_own_batches());
  auto second = summing_evaluator();
  second.load_state_dict(first.state_dict());
  std::vector<int64_t> iterations;
  second.on(fs::events::iteration_completed,
            [&] { iterations.push_back(second.state().iteration); });
  EXPECT_EQ(second.run(same_samples_in_own_batches()).metrics.get<double>("sum"), 31);
  EXPECT_EQ(iterations, (std::vector<int64_t>{2, 3}));
}

TEST(Evaluation, MergesAMetricThatHasNoEngine) {
  fs::MeanAbsoluteError error;
  if (rank() < 2) {
    const at::Tensor own = rank() == 0 ? column({1, 1, 1}) : column({5});
    error.update(own, own * 0);
  }
  EXPECT_EQ(error.across_ranks().compute().as<double>(), 2);
}

TEST(Evaluation, RunsOnOneRankAlone) {
  const at::Tensor x = column({1, 2, 3, 6});
  auto evaluator = fs::create_supervised_evaluator(&unchanged, {{"mean", fs::MeanAbsoluteError()}});
  dist::one_rank_only([&] {
    evaluator.run(fs::TensorLoader(x, x * 0, {.batch_size = 2}));
    EXPECT_EQ(evaluator.state().metrics.get<double>("mean"), 3);
  })();
  EXPECT_EQ(evaluator.state().iteration, rank() == 0 ? 2 : 0);
}

TEST(Sharding, ShufflesWithNoRepeatThoughSeedsDiffer) {
  const fs::Dataset ids(21, [](int64_t index) { return torch::tensor(static_cast<float>(index)); });
  auto loader =
      dist::auto_dataloader(ids, {.batch_size = 5, .shuffle = true, .seed = rank(), .workers = 2});
  std::vector<at::Tensor> seen;
  auto engine = fs::make_engine<at::Tensor>([&](fs::EngineBase& self, const at::Tensor& batch) {
    if (!self.state().stand_in) seen.push_back(batch);
  });
  engine.on(fs::events::epoch_completed, [&] {
    EXPECT_TRUE(
        close(sorted_from_all_ranks(std::exchange(seen, {})), torch::arange(21, at::kFloat)));
  });
  EXPECT_EQ(engine.run(loader, {.max_epochs = 2}).iteration, 10);
}

TEST(Sharding, DealsOutASamplerWithNoPadding) {
  const at::Tensor ids = torch::arange(11, at::kFloat);
  const dist::DistributedProxySampler sampler(fs::random_sampler(), 11);
  auto evaluator = fs::create_supervised_evaluator(&unchanged);
  std::vector<at::Tensor> seen;
  evaluator.on(fs::events::iteration_completed,
               [&] { seen.push_back(evaluator.state().output.y); });
  evaluator.run(fs::TensorLoader(ids, ids, {.batch_size = 1, .seed = rank(), .sampler = sampler}));
  EXPECT_TRUE(close(sorted_from_all_ranks(seen), ids));
}

TEST(OwnSampler, GivesEachSampleOnceThoughItDrawsFromEachRanksGenerator) {
  torch::manual_seed(rank());
  const fs::Sampler sampler{.name = "own", .draw = [](int64_t size, fs::Random& /*random*/) {
                              const at::Tensor order = torch::randperm(size);
                              return std::vector(order.const_data_ptr<int64_t>(),
                                                 order.const_data_ptr<int64_t>() + size);
                            }};
  auto loader = dist::auto_dataloader(fs::TensorLoader(torch::arange(24), torch::arange(24),
                                                       {.batch_size = 12, .sampler = sampler}));
  const at::Tensor seen = torch::zeros({24}, torch::kLong);
  for (const auto& batch : loader) seen.add_(batch.data.bincount({}, 24));
  EXPECT_TRUE(dist::all_reduce(seen).eq(1).all().item<bool>());
}

}  // namespace
