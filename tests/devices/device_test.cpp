#include "firesteel/devices/device.h"

#include "firesteel/backends/xla/tpu/generations.h"
#include "firesteel/devices/properties.h"
#include "firesteel/engine/engine.h"
#include "firesteel/handlers/device_info.h"
#include "tests/support/support.h"

namespace {

using fs::testing::device;
using fs::testing::error_of;
using testing::HasSubstr;

TEST(Device, NamesAreChecked) {
  EXPECT_EQ(fs::device(device().str()), device());
  EXPECT_THAT(fs::devices(), testing::Contains(device()));
  for (const char* name : {"", "gpu", "xla:", "xla:-1", "cuda:x"}) {
    EXPECT_THAT(error_of([&] { fs::device(name); }),
                HasSubstr("expected auto, cpu, cuda, xla or tpu"))
        << name;
  }
  EXPECT_THAT(error_of([] { fs::device("cuda:100"); }), HasSubstr("this machine has cpu"));
}

TEST(Device, MemoryFollowsATensor) {
  constexpr int64_t kBytes = 1 << 27;
  const fs::MemoryInfo before = fs::memory_info(device());
  const torch::Tensor held = torch::ones({kBytes}, torch::dtype(torch::kByte).device(device()));
  fs::wait(device());
  const fs::MemoryInfo after = fs::memory_info(device());
  EXPECT_EQ(after.device, device().str());
  EXPECT_NEAR(after.used.value() - before.used.value(), kBytes, kBytes / 8.0);
  EXPECT_GE(after.peak, kBytes);
  EXPECT_LT(after.free.value(), after.total.value());
  EXPECT_EQ(fs::properties(device()).memory_bytes, after.total);
  EXPECT_THAT(fs::describe(device()), HasSubstr("(" + device().str() + "), "));
}

TEST(Device, UtilizationIsWorkOverTimeOverThePeak) {
  auto engine = fs::make_engine([] { std::this_thread::sleep_for(std::chrono::milliseconds(5)); });
  fs::DeviceInfo(device(), {.flops_per_iteration = 5e6, .peak_flops = 2e9}).attach(engine);
  const auto start = std::chrono::steady_clock::now();
  const fs::Dict& metrics = engine.run({.epoch_length = 4}).metrics;
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  EXPECT_LE(metrics.get<double>("mfu"), 0.5);
  EXPECT_GE(metrics.get<double>("mfu"), 4 * 5e6 / taken.count() / 2e9);
  EXPECT_GT(metrics.get<int64_t>("memory/" + device().str() + "/total"), 0);
}

TEST(Device, SlicesHaveCloudTpusShapes) {
  for (const auto& [slice, topology] : {std::pair("v2-8", "v2:2x2"),
                                        {"v3-64", "v3:4x8"},
                                        {"v4-16", "v4:2x2x2"},
                                        {"v4-32", "v4:2x2x4"},
                                        {"v5p-256", "v5p:4x4x8"},
                                        {"v5p-384", "v5p:4x4x12"},
                                        {"v5e-8", "v5e:2x4"},
                                        {"v6e-1", "v6e:1x1"}}) {
    EXPECT_EQ(fs::detail::parse_slice(slice).topology, topology);
  }
}

}  // namespace
