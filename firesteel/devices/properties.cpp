#include "firesteel/devices/properties.h"

#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <fstream>
#include <iomanip>
#include <iostream>
#include <mutex>
#include <unordered_set>

#include "firesteel/backends/cuda/cuda_info.h"
#include "firesteel/core/error.h"
#include "firesteel/core/planning.h"
#include "firesteel/devices/announce.h"
#include "firesteel/devices/host_memory.h"
#include "firesteel/devices/xla_backend.h"

namespace firesteel {
namespace {

std::string processor_name() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    const size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "CPU";
}

c10::Device described_device(std::string_view where, c10::Device given) {
  if (!given.is_cpu() && !given.is_cuda() && !given.is_xla()) {
    detail::fail(where, "expected a cpu, cuda or xla device, got ", given);
  }
  return device(given.str());
}

}  // namespace

std::vector<c10::Device> devices() {
  std::vector<c10::Device> all{c10::kCPU};
  if (c10::impl::hasDeviceGuardImpl(c10::kCUDA)) {
    const c10::DeviceIndex count = c10::impl::getDeviceGuardImpl(c10::kCUDA)->deviceCount();
    for (c10::DeviceIndex i = 0; i < count; ++i) all.emplace_back(c10::kCUDA, i);
  }
  if (detail::xla_backend::has_plugin()) {
    for (int i = 0; i < detail::xla_backend::device_count(); ++i) all.emplace_back(c10::kXLA, i);
  }
  return all;
}

DeviceProperties properties(c10::Device device) {
  device = described_device("properties", device);
  if (device.is_xla()) return detail::xla_backend::properties(device.index());
  if (device.is_cuda()) return detail::cuda_properties(device.index());
  return {.name = "cpu",
          .platform = "cpu",
          .kind = processor_name(),
          .memory_bytes = detail::host_memory_limit()};
}

MemoryInfo memory_info(c10::Device device) {
  device = described_device("memory_info", device);
  if (device.is_xla()) return detail::xla_backend::memory_info(device.index());
  if (device.is_cuda()) return detail::cuda_memory_info(device.index());
  return {.device = "cpu",
          .used = detail::process_memory(),
          .free = detail::host_memory_available(),
          .total = detail::host_memory_limit(),
          .peak = detail::process_memory_peak()};
}

std::optional<std::string> tpu_version(c10::Device device) {
  return properties(device).tpu_version;
}

std::string describe(c10::Device device) {
  constexpr double kGibibyte = 1 << 30;
  const DeviceProperties it = properties(device);
  std::ostringstream line = detail::plain_stream();
  if (it.tpu_version && it.tpu_version != it.kind) {
    line << "TPU " << *it.tpu_version;
  } else {
    line << (device.is_xla() && it.platform == "cpu" ? "XLA on the CPU" : it.kind);
  }
  if (it.chip) line << ", chip " << *it.chip;
  if (it.core) line << ", core " << *it.core;
  line << " (" << it.name << ')' << std::fixed << std::setprecision(1);
  if (const MemoryInfo memory = memory_info(device); memory.free && memory.total) {
    line << ", " << static_cast<double>(*memory.free) / kGibibyte << " of "
         << static_cast<double>(*memory.total) / kGibibyte << " GiB free";
  }
  return line.str();
}

std::vector<DeviceProperties> slice_devices(std::string_view slice) {
  return detail::xla_backend::slice_devices(detail::parse_slice(slice));
}

void detail::announce_training(c10::Device device) {
  static std::mutex mutex;
  static std::unordered_set<c10::Device> announced;
  const std::scoped_lock lock(mutex);
  const bool is_known = device.is_cpu() || device.is_cuda() || device.is_xla();
  if (is_known && announced.insert(device).second) announce("training on " + describe(device));
}

}  // namespace firesteel
