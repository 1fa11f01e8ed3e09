#include "firesteel/backends/xla/pjrt/cuda_plugin.h"

#include <algorithm>
#include <cstdlib>

#include "firesteel/backends/xla/gpu/memory_share.h"
#include "firesteel/backends/xla/pjrt/discovery.h"
#include "firesteel/core/error.h"
#include "firesteel/devices/gpus.h"
#include "firesteel/io/launch/placement.h"
#include "firesteel/io/process/environment.h"

namespace firesteel::detail::xla::pjrt {
namespace {

constexpr std::string_view kHowToGetCudaPlugin =
    "Install it with `pip install --target DIR 'jax-cuda13-plugin[with-cuda]==0.10.0'`, and set "
    "FIRESTEEL_XLA_CUDA_PLUGIN=DIR/jax_plugins/xla_cuda13/xla_cuda_plugin.so";

}  // namespace

std::filesystem::path find_cuda_plugin() {
  if (const auto named = optional_variable("FIRESTEEL_XLA_CUDA_PLUGIN")) {
    if (std::error_code ignored; std::filesystem::is_regular_file(*named, ignored)) return *named;
    fail("xla", "XLA's CUDA plugin is not at FIRESTEEL_XLA_CUDA_PLUGIN, '", *named, "'. ",
         kHowToGetCudaPlugin);
  }
  for (const char* const package : {"jax_plugins/xla_cuda13", "jax_plugins/xla_cuda12"}) {
    if (auto found = find_installed(package, "xla_cuda_plugin.so")) return *std::move(found);
  }
  fail("xla", "XLA's CUDA plugin was not found. ", kHowToGetCudaPlugin);
}

std::optional<std::filesystem::path> cuda_tools_beside(const std::filesystem::path& plugin) {
  std::error_code ignored;
  const std::filesystem::path packages =
      std::filesystem::canonical(plugin, ignored).parent_path().parent_path().parent_path();
  for (const char* const tools : {"nvidia/cu13", "nvidia/cuda_nvcc"}) {
    if (packages.is_absolute() && exists(packages / tools / "bin/ptxas", ignored))
      return packages / tools;
  }
  return std::nullopt;
}

// The plugin's warnings are for XLA's developers, and its errors come back through the API.
void prepare_cuda_environment() { setenv("TF_CPP_MIN_LOG_LEVEL", "3", /*replace=*/0); }

NamedValues cuda_client_options() {
  // One block, taken at the first use of each GPU. An allocator that grows in pieces can have no
  // room for a step's temporaries, which are one allocation, while half of the memory is free.
  NamedValues options{{"platform_name", "cuda"}, {"preallocate", true}};
  std::vector<DeviceProperties> gpus = driver_gpus();
  const Placement& place = placement();
  if (place.world_size == 1) {
    // The replicas are all in this process, so NCCL has no need to listen on a network.
    setenv("NCCL_SOCKET_IFNAME", "lo", /*replace=*/0);
  } else if (gpus.size() > 1) {
    // Each rank gets its own GPU. A launcher that shows each process one has chosen already.
    if (place.local_rank >= std::ssize(gpus)) {
      fail("xla", "expected a GPU for each rank of this host, but local rank ", place.local_rank,
           " sees only ", gpus.size());
    }
    options["visible_devices"] = std::vector<int64_t>{place.local_rank};
    gpus = {gpus[place.local_rank]};
  }
  const auto smallest = std::ranges::min_element(gpus, {}, &DeviceProperties::memory_bytes);
  options["memory_fraction"] =
      gpu_memory_share(smallest == gpus.end() ? 0 : smallest->memory_bytes.value_or(0));
  return options;
}

const Plugin& load_gpu_compiler() {
  const std::filesystem::path path = find_cuda_plugin();
  prepare_cuda_environment();
  return Plugin::load(path);
}

}  // namespace firesteel::detail::xla::pjrt
