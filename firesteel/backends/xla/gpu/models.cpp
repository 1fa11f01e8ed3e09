#include "firesteel/backends/xla/gpu/models.h"

#include <algorithm>
#include <array>

#include "firesteel/core/error.h"
#include "firesteel/io/number_text.h"

namespace firesteel::detail {
namespace {

constexpr int64_t kMostGpus = 4096;

// The figures are those of the SXM boards in XLA's xla/backends/gpu/target_config/specs/. A GPU
// that has no file there, such as the L4, is left out.
constexpr auto kGpuModels = std::to_array<GpuModel>({
    {"a100", "NVIDIA A100-SXM4-80GB", 8, 108, 64, 1.41, 167936, 41943040, 2039040000000,
     85100068864},
    {"a100-40gb", "NVIDIA A100-SXM4-40GB", 8, 108, 64, 1.41, 167936, 41943040, 1555200000000,
     42298834944},
    {"h100", "NVIDIA H100 80GB HBM3", 9, 132, 128, 1.98, 233472, 52428800, 3352320000000,
     84942979072},
    {"h200", "NVIDIA H200", 9, 132, 128, 1.98, 233472, 52428800, 4800000000000, 151397597184},
    {"b200", "NVIDIA B200", 10, 148, 128, 1.965, 233472, 132644864, 7672320000000, 191502876672},
});

constexpr std::string_view kExpectedGpus =
    "expected a100, a100-40gb, h100, h200 or b200, then a dash and their number, as in h100-8";

}  // namespace

GpuGroup parse_gpus(std::string_view text) {
  const size_t dash = std::min(text.rfind('-'), text.size());
  const std::string_view name = text.substr(0, dash);
  const auto* const model = std::ranges::find(kGpuModels, name, &GpuModel::name);
  const auto count = parse_number<int64_t>(text.substr(std::min(dash + 1, text.size())));
  if (model == kGpuModels.end() || !count) {
    fail("GPUs", kExpectedGpus, ", got '", text, "'",
         name == "l4" ? ". XLA has no description of the L4, so its compiler cannot plan for one"
                      : "");
  }
  if (*count < 1 || *count > kMostGpus)
    fail("GPUs", "expected 1 to ", kMostGpus, " of them, got '", text, "'");
  return {model, *count};
}

bool names_gpus(std::string_view text) {
  return text.starts_with("l4") || std::ranges::any_of(kGpuModels, [&](const GpuModel& model) {
           return text.starts_with(model.name);
         });
}

std::string target_config(const GpuModel& model) {
  // The driver keeps this much of a core's shared memory for each block.
  constexpr int64_t kReservedSharedBytes = 1024;
  return concat(
      "platform_name: 'CUDA' device_description_str: '", model.kind, "'",
      " dnn_version_info { major: 9 minor: 12 }",  // The oldest cuDNN that the plugin runs with.
      " gpu_device_info {", " cuda_compute_capability { major: ", model.capability,
      " feature_extension: ", model.capability >= 9 ? "ACCELERATED_FEATURES" : "NONE", " }",
      " core_count: ", model.cores, " fpus_per_core: ", model.units_per_core,
      " clock_rate_ghz: ", model.gigahertz, " device_memory_size: ", model.memory_bytes,
      " memory_bandwidth: ", model.bytes_per_second, " l2_cache_size: ", model.cache_bytes,
      " shared_memory_per_core: ", model.shared_bytes_per_core,
      " shared_memory_per_block_optin: ", model.shared_bytes_per_core - kReservedSharedBytes,
      // These are the same for all.
      " shared_memory_per_block: 49152 threads_per_warp: 32 threads_per_block_limit: 1024"
      " threads_per_core_limit: 2048 registers_per_core_limit: 65536"
      " registers_per_block_limit: 65536 block_dim_limit_x: 2147483647 block_dim_limit_y: 65535"
      " block_dim_limit_z: 65535 }");
}

}  // namespace firesteel::detail
