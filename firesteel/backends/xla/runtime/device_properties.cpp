#include "firesteel/backends/xla/runtime/device_properties.h"

#include "firesteel/backends/xla/tpu/generations.h"
#include "firesteel/core/error.h"
#include "firesteel/devices/gpus.h"

namespace firesteel::detail::xla {

std::vector<DeviceProperties> to_properties(const std::string& platform,
                                            const std::vector<pjrt::Description>& devices) {
  std::vector<DeviceProperties> all;
  std::map<std::vector<int64_t>, int64_t> chip_at;
  std::map<int64_t, int64_t> devices_on;
  for (const auto& [id, process, kind, attributes] : devices) {
    all.push_back(
        {.name = concat("xla:", all.size()),
         .platform = platform,
         .kind = kind,
         .process = process,
         .memory_bytes = pjrt::find_value<int64_t>(attributes, "device_memory_bytes_limit")});
    DeviceProperties& device = all.back();
    if (platform == "cuda") device.peak_bf16_flops = gpu_peak_rate(kind);
    if (platform != "tpu") continue;
    const TpuGeneration* const generation = generation_of_kind(kind);
    device.tpu_version = generation != nullptr ? generation->version : kind;
    device.core = pjrt::find_value<int64_t>(attributes, "core_on_chip");
    device.coords = pjrt::find_value<std::vector<int64_t>>(attributes, "coords");
    if (!device.coords) continue;
    device.chip = chip_at.emplace(*device.coords, chip_at.size()).first->second;
    ++devices_on[*device.chip];
  }
  for (size_t i = 0; i < all.size(); ++i) {
    if (!all[i].chip) continue;
    const int64_t sharing = devices_on[*all[i].chip];
    all[i].cores_per_chip =
        sharing * pjrt::find_value<int64_t>(devices[i].attributes, "num_cores").value_or(1);
    const TpuGeneration* const generation = generation_of_kind(all[i].kind);
    if (generation != nullptr && generation->chip_bf16_flops > 0) {
      all[i].peak_bf16_flops = generation->chip_bf16_flops / static_cast<double>(sharing);
    }
  }
  return all;
}

}  // namespace firesteel::detail::xla
