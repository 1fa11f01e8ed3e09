#include "firesteel/devices/backend.h"

#include <fstream>

#include "firesteel/backends/cpu/replayer.h"
#include "firesteel/devices/host_memory.h"

namespace firesteel::detail::cpu {
namespace {

std::string processor_name() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    const size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "CPU";
}

class CpuBackend final : public Backend {
 public:
  CpuBackend() : Backend(c10::kCPU) {}

  Presence presence() const override { return Presence::present; }
  std::string summary() const override { return "cpu"; }
  int count() const override { return 1; }

  c10::Device choose(std::string_view name, c10::DeviceIndex index) const override {
    if (index > 0) fail_missing_device(name);
    return c10::kCPU;
  }

  DeviceProperties properties(c10::DeviceIndex /*index*/) const override {
    return {.name = "cpu",
            .platform = "cpu",
            .kind = processor_name(),
            .memory_bytes = host_memory_limit()};
  }

  MemoryInfo memory(c10::DeviceIndex /*index*/) const override {
    return {.device = "cpu",
            .used = process_memory(),
            .free = host_memory_available(),
            .total = host_memory_limit(),
            .peak = process_memory_peak()};
  }

  void wait(c10::DeviceIndex /*index*/) const override {}

  std::unique_ptr<Replayer> make_replayer(c10::DeviceIndex /*index*/,
                                          bool is_tuned) const override {
    return cpu::make_replayer(is_tuned);
  }

  std::vector<c10::Device> devices_with_generators() const override {
    return {c10::Device(c10::kCPU)};
  }
};

[[maybe_unused]] const bool kCpuIsRegistered = register_backend(new CpuBackend);

}  // namespace
}  // namespace firesteel::detail::cpu
