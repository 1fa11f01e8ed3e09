// Prints the samples, and what each metric makes of them on a device, for the oracles.

#include <iostream>

#include "firesteel/devices/device.h"
#include "tests/metrics/catalog.h"

int main(int argc, char** argv) {
  fs::testing::set_device(fs::device(argc > 1 ? argv[1] : "cpu"));
  nlohmann::json printed;
  for (const auto& item : fs::testing::metric_catalog()) {
    for (const auto& samples : fs::testing::samples_of(item.kind)) {
      fs::Metric metric = item.metric.clone();
      fs::testing::feed_all(metric, samples);
      printed["samples"][item.kind][samples.variant] = samples.json;
      printed["values"][item.name][item.kind][samples.variant] =
          fs::testing::json_of(metric.compute());
    }
  }
  std::cout << printed << '\n';
}
