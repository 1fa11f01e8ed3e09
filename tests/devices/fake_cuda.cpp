// A PJRT plugin for tests. It computes as the fake TPU does, and calls itself XLA's CUDA plugin
// with 8 H100s. As that plugin does, it takes its share of each GPU's memory, and the one GPU that
// a process is to see, from the client's options. With FAKE_CUDA_LOG it prints whether each
// program is to be deterministic.

#include <dlfcn.h>
#include <pjrt_c_api.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <string_view>

namespace {

constexpr std::string_view kKind = "NVIDIA H100 80GB HBM3";
constexpr double kGpuBytes = 84942979072;

const PJRT_Api* inner = nullptr;
double memory_fraction = 0.75;  // XLA's default.
int64_t only_device = -1;

PJRT_Error* create_client(PJRT_Client_Create_Args* args) {
  for (const PJRT_NamedValue& option : std::span(args->create_options, args->num_options)) {
    const std::string_view name(option.name, option.name_size);
    if (name == "memory_fraction") memory_fraction = option.float_value;
    if (name == "visible_devices") only_device = option.int64_array_value[0];
  }
  return inner->PJRT_Client_Create(args);
}

PJRT_Api make_api() {
  void* const library = dlopen(FIRESTEEL_FAKE_TPU, RTLD_LAZY | RTLD_LOCAL);
  inner = reinterpret_cast<const PJRT_Api* (*)()>(dlsym(library, "GetPjrtApi"))();
  PJRT_Api api = *inner;
  api.PJRT_Client_Create = create_client;
  api.PJRT_Client_AddressableDevices = [](PJRT_Client_AddressableDevices_Args* args) {
    PJRT_Error* const error = inner->PJRT_Client_AddressableDevices(args);
    if (only_device < 0) return error;
    args->addressable_devices += only_device;
    args->num_addressable_devices = 1;
    return error;
  };
  api.PJRT_Client_Devices = [](PJRT_Client_Devices_Args* args) {
    PJRT_Error* const error = inner->PJRT_Client_Devices(args);
    if (only_device < 0) return error;
    args->devices += only_device;
    args->num_devices = 1;
    return error;
  };
  api.PJRT_Client_Compile = [](PJRT_Client_Compile_Args* args) {
    const std::string_view options(args->compile_options, args->compile_options_size);
    const bool is_fixed = options.find("xla_gpu_deterministic_ops") != std::string_view::npos;
    if (std::getenv("FAKE_CUDA_LOG") != nullptr)
      std::puts(is_fixed ? "compile fixed" : "compile free");
    return inner->PJRT_Client_Compile(args);
  };
  api.PJRT_Client_PlatformName = [](PJRT_Client_PlatformName_Args* args) -> PJRT_Error* {
    args->platform_name = "cuda";
    args->platform_name_size = 4;
    return nullptr;
  };
  api.PJRT_DeviceDescription_Kind = [](PJRT_DeviceDescription_Kind_Args* args) -> PJRT_Error* {
    args->device_kind = kKind.begin();
    args->device_kind_size = kKind.size();
    return nullptr;
  };
  api.PJRT_Device_MemoryStats = [](PJRT_Device_MemoryStats_Args* args) {
    PJRT_Error* const error = inner->PJRT_Device_MemoryStats(args);
    args->bytes_limit = static_cast<int64_t>(kGpuBytes * memory_fraction);
    return error;
  };
  return api;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] const PJRT_Api* GetPjrtApi() {
  static const PJRT_Api api = make_api();
  return &api;
}
