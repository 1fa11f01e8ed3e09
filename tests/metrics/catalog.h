#pragma once

#include "tests/metrics/samples.h"

namespace firesteel::testing {

enum class Gathers : uint8_t {
  on_device,  ///< Its update stays on the device.
  by_batch,   ///< The same, but its value depends on how the data is split.
  on_host,
};

struct MetricCase {
  /// Its key in the table of oracles, with the kind of its samples.
  std::string name;
  std::string kind;
  /// Clone it before use.
  Metric metric;
  Gathers gathers = Gathers::on_device;
};

/// Every metric, with every option that changes its formula.
const std::vector<MetricCase>& metric_catalog();

}  // namespace firesteel::testing
