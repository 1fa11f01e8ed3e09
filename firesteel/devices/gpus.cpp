#include "firesteel/devices/gpus.h"

#include <dlfcn.h>

#include <array>
#include <map>

namespace firesteel::detail {
namespace {

// Calls a function of the driver's API, and returns whether it succeeded. The driver is loaded at
// run time, so building needs no CUDA toolkit.
template <class... Arguments>
bool call_driver(const char* name, Arguments... arguments) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
  void* const function = driver != nullptr ? dlsym(driver, name) : nullptr;
  return function != nullptr &&
         reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) == 0;
}

DeviceProperties describe_gpu(int index) {
  DeviceProperties found{.platform = "cuda", .kind = "GPU"};
  int handle = 0;
  if (!call_driver("cuDeviceGet", &handle, index)) return found;
  std::array<char, 256> name{};
  if (call_driver("cuDeviceGetName", name.data(), static_cast<int>(name.size() - 1), handle))
    found.kind = name.data();
  if (size_t bytes = 0; call_driver("cuDeviceTotalMem_v2", &bytes, handle))
    found.memory_bytes = bytes;
  found.peak_bf16_flops = gpu_peak_rate(found.kind);
  return found;
}

}  // namespace

std::vector<DeviceProperties> driver_gpus() {
  int count = 0;
  if (!call_driver("cuInit", 0U) || !call_driver("cuDeviceGetCount", &count)) return {};
  std::vector<DeviceProperties> gpus;
  gpus.reserve(count);
  for (int i = 0; i < count; ++i) gpus.push_back(describe_gpu(i));
  return gpus;
}

void* new_driver_stream() {
  constexpr unsigned kNonBlocking = 1;
  void* stream = nullptr;
  return call_driver("cuStreamCreate", &stream, kNonBlocking) ? stream : nullptr;
}

std::optional<double> gpu_peak_rate(std::string_view kind) {
  static const std::map<std::string_view, double> rates{{"NVIDIA A100-SXM4-40GB", 312e12},
                                                        {"NVIDIA A100-SXM4-80GB", 312e12},
                                                        {"NVIDIA A100 80GB PCIe", 312e12},
                                                        {"NVIDIA H100 80GB HBM3", 989e12},
                                                        {"NVIDIA H100 PCIe", 756e12},
                                                        {"NVIDIA H200", 989e12},
                                                        {"NVIDIA B200", 2250e12},
                                                        {"NVIDIA L4", 121e12},
                                                        {"NVIDIA L40S", 362e12}};
  const auto found = rates.find(kind);
  return found == rates.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace firesteel::detail
