// What holds for every metric of the catalog.

#include "firesteel/checkpoint/file/checkpoint_file.h"
#include "firesteel/data/random.h"
#include "firesteel/devices/device.h"
#include "tests/metrics/catalog.h"

namespace {

using namespace fs::testing;

bool nearly_equal(const nlohmann::json& a, const nlohmann::json& b, double tolerance) {
  if (a.is_number() && b.is_number()) {
    return std::abs(a.get<double>() - b.get<double>()) <=
           tolerance * (1 + std::abs(b.get<double>()));
  }
  if (a.is_string() && b.is_string())
    return a == b || (std::isnan(std::stod(a.get<std::string>())) &&
                      std::isnan(std::stod(b.get<std::string>())));
  return a.is_structured() && a.type() == b.type() && a.size() == b.size() &&
         std::equal(a.begin(), a.end(), b.begin(),
                    [&](const auto& x, const auto& y) { return nearly_equal(x, y, tolerance); });
}

::testing::AssertionResult agree(const fs::Metric& a, const fs::Metric& b,
                                 double tolerance = 1e-6) {
  const auto first = json_of(a.compute());
  const auto second = json_of(b.compute());
  return ::testing::AssertionResult(nearly_equal(first, second, tolerance))
         << first << " against " << second;
}

void for_each_case(const std::function<void(const MetricCase&, const SampleSet&)>& check) {
  for (const MetricCase& item : metric_catalog()) {
    for (const SampleSet& samples : samples_of(item.kind)) {
      SCOPED_TRACE(item.name + " on " + item.kind + ", " + samples.variant);
      EXPECT_EQ(error_of([&] { check(item, samples); }), "(nothing was thrown)");
    }
  }
}

// The shards keep their order, which decides between detections of equal score.
void check_splits(int trials, int64_t unit) {
  fs::Random random(3);
  for_each_case([&](const MetricCase& item, const SampleSet& samples) {
    if (item.gathers == Gathers::by_batch) return;
    fs::Metric whole = item.metric.clone();
    feed_all(whole, samples);
    for (int trial = 0; trial < trials; ++trial) {
      fs::Metric merged = item.metric.clone();
      fs::Metric shard = item.metric.clone();
      for (int64_t first = 0, end = 0; first < kSamples; first = end) {
        end = std::min(first + unit * random.below(12 / unit + 1), kSamples);
        samples.feed(shard, rows_between(first, end), {});
        fs::sync(device());
        while (random.chance(0.4)) {
          merged.merge(shard);
          shard.reset();
        }
      }
      merged.merge(shard);
      EXPECT_TRUE(agree(merged, whole));
    }
  });
}

TEST(EveryMetric, IsUnchangedByOtherBatchesAndShards) {
  if (device().is_xla()) GTEST_SKIP() << "each new shape compiles; see SlowEveryMetric";
  check_splits(4, 1);
}

TEST(SlowEveryMetric, IsUnchangedByOtherBatchesAndShards) {
  check_splits(device().is_xla() ? 2 : 50, device().is_xla() ? 6 : 1);
}

void check_masks() {
  const at::Tensor mask = at::arange(kSamples) % 3 != 1;
  std::vector<int64_t> kept = rows_between(0, kSamples);
  std::erase_if(kept, [](int64_t row) { return row % 3 == 1; });
  for_each_case([&](const MetricCase& item, const SampleSet& samples) {
    if (item.gathers == Gathers::on_host) return;
    fs::Metric masked = item.metric.clone();
    const std::string error =
        error_of([&] { samples.feed(masked, rows_between(0, kSamples), mask); });
    if (error.find("expected no mask") != std::string::npos) return;
    fs::Metric picked = item.metric.clone();
    samples.feed(picked, kept, {});
    fs::sync(device());
    EXPECT_TRUE(agree(masked, picked));
    if (item.gathers == Gathers::by_batch) return;
    masked.reset();
    samples.feed(masked, rows_between(0, kSamples), at::zeros_like(mask));
    fs::sync(device());
    EXPECT_THROW(masked.compute(), fs::NotComputableError);
  });
}

TEST(EveryMetric, LeavesOutWhatIsMaskedOrRefusesTheMask) {
  if (device().is_xla()) GTEST_SKIP() << "each new shape compiles; see SlowEveryMetric";
  check_masks();
}

TEST(SlowEveryMetric, LeavesOutWhatIsMaskedOrRefusesTheMask) { check_masks(); }

TEST(EveryMetric, ResumesExactlyFromAFile) {
  const TemporaryFolder folder;
  for_each_case([&](const MetricCase& item, const SampleSet& samples) {
    if (samples.variant != "random") return;
    fs::Metric first = item.metric.clone();
    fs::Metric second = item.metric.clone();
    feed_all(first, samples);
    fs::save_checkpoint(folder / "metric.safetensors", first.state_dict());
    second.load_state_dict(fs::load_checkpoint(folder / "metric.safetensors"));
    feed_all(first, samples);
    feed_all(second, samples);
    EXPECT_TRUE(agree(first, second, 0));
  });
}

TEST(EveryMetric, NamesItselfWhenItIsEmpty) {
  for (const MetricCase& item : metric_catalog()) {
    EXPECT_THROW(item.metric.clone().compute(), fs::NotComputableError) << item.name;
    EXPECT_THAT(error_of([&] { item.metric.clone().compute(); }),
                ::testing::ContainsRegex("^[A-Za-z_2]+::compute: expected at least one sample"));
  }
}

TEST(EveryMetric, UpdatesWithNoReadNoFallbackAndOneCompile) {
  if (!device().is_xla()) GTEST_SKIP() << "only the XLA device counts compiles and transfers";
  for_each_case([](const MetricCase& item, const SampleSet& samples) {
    if (item.gathers == Gathers::on_host) return;
    fs::Metric metric = item.metric.clone();
    const fs::XlaReport before = fs::xla_report();
    samples.feed(metric, rows_between(0, kBatchSize), {});
    fs::sync(device());
    const int64_t compiles = fs::xla_report().compiles;
    feed_all(metric, samples);
    const fs::XlaReport after = fs::xla_report();
    EXPECT_EQ(after.compiles, compiles);
    EXPECT_EQ(after.transfers_to_host, before.transfers_to_host);
    EXPECT_EQ(after.fallbacks, before.fallbacks);
  });
}

}  // namespace
