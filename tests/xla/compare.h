#pragma once

#include <torch/torch.h>

#include "firesteel/devices/device.h"
#include "firesteel/devices/properties.h"
#include "tests/support/support.h"

namespace firesteel::testing {

using Tensors = std::vector<at::Tensor>;

inline int64_t count_xla_devices() {
  return std::ranges::count_if(devices(), &c10::Device::is_xla);
}

/// How the XLA counters have moved since this was made.
struct XlaDelta {
  int64_t compiles() const { return xla_report().compiles - before.compiles; }
  int64_t executions() const { return xla_report().executions - before.executions; }
  int64_t reads() const { return xla_report().transfers_to_host - before.transfers_to_host; }
  std::map<std::string, int64_t> fallbacks() const {
    auto counts = xla_report().fallbacks;
    for (const auto& [name, count] : before.fallbacks) counts[name] -= count;
    std::erase_if(counts, [](const auto& entry) { return entry.second == 0; });
    return counts;
  }

  XlaReport before = xla_report();
};

/// Runs `program` on copies of `inputs` on the CPU and on the device, and compares all results.
inline void expect_as_on_cpu(const Tensors& inputs,
                             const std::function<Tensors(const Tensors&)>& program,
                             double tolerance = 1e-4) {
  const auto run_on = [&](c10::Device where) {
    Tensors copies;
    for (const at::Tensor& input : inputs) {
      copies.push_back(input.detach()
                           .to(where, input.dtype(), false, /*copy=*/true)
                           .requires_grad_(input.requires_grad()));
    }
    return program(copies);
  };
  const Tensors expected = run_on(c10::kCPU);
  const Tensors actual = run_on(device());
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    EXPECT_TRUE(close(actual[i], expected[i], tolerance, tolerance)) << "result " << i;
  }
}

}  // namespace firesteel::testing
