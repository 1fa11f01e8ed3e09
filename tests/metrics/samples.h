#pragma once

// Seeded inputs for the metrics. Each kind has a random variant and some with edge cases.

#include <nlohmann/json.hpp>

#include "firesteel/metrics/metric.h"
#include "tests/support/support.h"

namespace firesteel::testing {

constexpr int64_t kSamples = 24;
constexpr int64_t kBatchSize = 8;

struct SampleSet {
  std::string variant;
  nlohmann::json json;
  /// Updates the metric with these samples, as one batch on the device of the test.
  std::function<void(Metric&, const std::vector<int64_t>& rows, const at::Tensor& mask)> feed;
};

const std::vector<SampleSet>& samples_of(const std::string& kind);

std::vector<int64_t> rows_between(int64_t first, int64_t end);
/// Feeds all samples in batches of kBatchSize, and ends each as an engine ends a step.
void feed_all(Metric& metric, const SampleSet& samples);

/// NaN and infinities become strings.
nlohmann::json json_of(const Value& value);

}  // namespace firesteel::testing
