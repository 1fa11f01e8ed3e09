// A PJRT plugin for tests. It computes with the CPU plugin, and behaves as a TPU v2 with 8 cores:
// memory statistics, a column-major layout, and the larger structs of a newer API. The FAKE_TPU_
// variables make it slow, old, of another kind or shape, one of two hosts, or fail a compile.

#include "fake_tpu.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pjrt_c_api.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <mutex>
#include <numeric>
#include <string>
#include <vector>

#include "fake_slice.h"
#include "fake_uploads.h"

namespace {

using namespace fake_tpu;

// A newer plugin reads two more fields, and wants them zero.
template <class Args>
PJRT_Error* refuse_if_short(const Args* args) {
  const auto* const further = reinterpret_cast<const int64_t*>(args + 1);
  const bool is_fine =
      args->struct_size >= sizeof(Args) + 2 * sizeof(int64_t) && further[0] == 0 && further[1] == 0;
  return is_fine ? nullptr
                 : make_error("Unexpected struct size: the framework is older than the plugin");
}

void count_buffer(PJRT_Buffer* buffer) {
  PJRT_Buffer_Device_Args device{.struct_size = sizeof(device), .buffer = buffer};
  PJRT_Buffer_OnDeviceSizeInBytes_Args size{.struct_size = sizeof(size), .buffer = buffer};
  if (cpu->PJRT_Buffer_Device(&device) != nullptr ||
      cpu->PJRT_Buffer_OnDeviceSizeInBytes(&size) != nullptr)
    return;
  const std::scoped_lock lock(fake().mutex);
  fake().buffers[buffer] = {device.device, size.on_device_size_in_bytes};
  fake().used[device.device] += static_cast<int64_t>(size.on_device_size_in_bytes);
  fake().peak[device.device] = std::max(fake().peak[device.device], fake().used[device.device]);
}

PJRT_NamedValue named(std::string_view name, int64_t value) {
  PJRT_NamedValue result{.struct_size = sizeof(result),
                         .name = name.begin(),
                         .name_size = name.size(),
                         .type = PJRT_NamedValue_kInt64,
                         .value_size = 1};
  result.int64_value = value;
  return result;
}

PJRT_Error* create_client(PJRT_Client_Create_Args* args) {
  if (setting("FAKE_TPU_NO_CHIP") != nullptr) return make_error("No jellyfish device found");
  if (const char* const root = setting("FIRESTEEL_TEST_ROOT")) {
    const int lock =
        open((std::string(root) + "/tmp/libtpu_lockfile").c_str(), O_CREAT | O_RDWR, 0600);
    if (lockf(lock, F_TLOCK, 0) != 0)
      return make_error("Internal error when accessing libtpu multi-process lockfile");
  }
  sleep(std::stoi(setting("FAKE_TPU_START_SECONDS", "0")));
  const PJRT_NamedValue count = named("cpu_device_count", kCores);
  args->create_options = &count;
  args->num_options = 1;
  return cpu->PJRT_Client_Create(args);
}

PJRT_Error* list_attributes(PJRT_DeviceDescription_Attributes_Args* args) {
  PJRT_DeviceDescription_Id_Args id{.struct_size = sizeof(id),
                                    .device_description = args->device_description};
  if (PJRT_Error* const error = cpu->PJRT_DeviceDescription_Id(&id)) return error;
  const int width = std::stoi(setting("FAKE_TPU_WIDTH", "2"));
  auto& coords = fake().coords.at(id.id) = {id.id / 2 % width, id.id / 2 / width, 0};
  auto& values = fake().attributes.at(id.id) = {
      named("coords", 0), named("core_on_chip", id.id % 2), named("num_cores", 1)};
  values[0].type = PJRT_NamedValue_kInt64List;
  values[0].int64_array_value = coords.data();
  values[0].value_size = coords.size();
  args->attributes = values.data();
  args->num_attributes = values.size();
  return nullptr;
}

PJRT_Error* copy_to_host(PJRT_Buffer_ToHostBuffer_Args* args) {
  PJRT_Buffer_Dimensions_Args shape{.struct_size = sizeof(shape), .buffer = args->src};
  if (PJRT_Error* const error = cpu->PJRT_Buffer_Dimensions(&shape)) return error;
  std::vector<int64_t> minor_to_major(shape.num_dims);
  std::iota(minor_to_major.begin(), minor_to_major.end(), 0);
  PJRT_Buffer_MemoryLayout own{.struct_size = sizeof(own),
                               .type = PJRT_Buffer_MemoryLayout_Type_Tiled};
  own.tiled = {.struct_size = sizeof(own.tiled),
               .minor_to_major = minor_to_major.data(),
               .minor_to_major_size = shape.num_dims};
  if (args->host_layout == nullptr) args->host_layout = &own;
  return cpu->PJRT_Buffer_ToHostBuffer(args);
}

void override_errors(PJRT_Api& api) {
  api.PJRT_Error_Message = [](PJRT_Error_Message_Args* args) {
    const std::string* const message = own_message(args->error);
    if (message == nullptr) return cpu->PJRT_Error_Message(args);
    args->message = message->data();
    args->message_size = message->size();
  };
  api.PJRT_Error_GetCode = [](PJRT_Error_GetCode_Args* args) {
    args->code = PJRT_Error_Code_INTERNAL;
    return own_message(args->error) != nullptr ? nullptr : cpu->PJRT_Error_GetCode(args);
  };
  api.PJRT_Error_Destroy = [](PJRT_Error_Destroy_Args* args) {
    if (own_message(args->error) == nullptr) cpu->PJRT_Error_Destroy(args);
  };
}

void override_memory(PJRT_Api& api) {
  api.PJRT_Buffer_ToHostBuffer = copy_to_host;
  api.PJRT_Client_BufferFromHostBuffer = [](PJRT_Client_BufferFromHostBuffer_Args* args) {
    PJRT_Error* const error = cpu->PJRT_Client_BufferFromHostBuffer(args);
    if (error == nullptr) count_buffer(args->buffer);
    return error;
  };
  api.PJRT_Buffer_Destroy = [](PJRT_Buffer_Destroy_Args* args) {
    const std::scoped_lock lock(fake().mutex);
    if (const auto counted = fake().buffers.extract(args->buffer))
      fake().used[counted.mapped().first] -= counted.mapped().second;
    return cpu->PJRT_Buffer_Destroy(args);
  };
  api.PJRT_Device_MemoryStats = [](PJRT_Device_MemoryStats_Args* args) -> PJRT_Error* {
    if (PJRT_Error* const error = refuse_if_short(args)) return error;
    const std::scoped_lock lock(fake().mutex);
    args->bytes_in_use = fake().used[args->device];
    args->peak_bytes_in_use = fake().peak[args->device];
    args->bytes_limit = kCoreBytes;
    args->peak_bytes_in_use_is_set = args->bytes_limit_is_set = true;
    return nullptr;
  };
}

PJRT_Error* execute(PJRT_LoadedExecutable_Execute_Args* args) {
  if (PJRT_Error* const error = refuse_if_short(args->options)) return error;
  PJRT_LoadedExecutable_GetExecutable_Args get{.struct_size = sizeof(get),
                                               .loaded_executable = args->executable};
  if (PJRT_Error* const error = cpu->PJRT_LoadedExecutable_GetExecutable(&get)) return error;
  PJRT_Executable_NumOutputs_Args count{.struct_size = sizeof(count), .executable = get.executable};
  if (PJRT_Error* const error = cpu->PJRT_Executable_NumOutputs(&count)) return error;
  if (PJRT_Error* const error = setting("FAKE_TPU_HOST") != nullptr
                                    ? execute_on_slice(args, count.num_outputs)
                                    : cpu->PJRT_LoadedExecutable_Execute(args))
    return error;
  for (size_t i = 0; i < count.num_outputs; ++i) count_buffer(args->output_lists[0][i]);
  PJRT_Executable_Destroy_Args destroy{.struct_size = sizeof(destroy),
                                       .executable = get.executable};
  return cpu->PJRT_Executable_Destroy(&destroy);
}

PJRT_Api make_api() {
  void* const library = dlopen(FIRESTEEL_XLA_CPU_PLUGIN, RTLD_LAZY | RTLD_LOCAL);
  cpu = reinterpret_cast<const PJRT_Api* (*)()>(dlsym(library, "GetPjrtApi"))();
  PJRT_Api api = *cpu;
  api.pjrt_api_version.minor_version = std::stoi(setting("FAKE_TPU_API", "120"));
  override_errors(api);
  override_memory(api);
  api.PJRT_Client_Create = create_client;
  api.PJRT_DeviceDescription_Attributes = list_attributes;
  api.PJRT_LoadedExecutable_Execute = execute;
  api.PJRT_Client_PlatformName = [](PJRT_Client_PlatformName_Args* args) -> PJRT_Error* {
    args->platform_name = "tpu";
    args->platform_name_size = 3;
    return nullptr;
  };
  api.PJRT_DeviceDescription_Kind = [](PJRT_DeviceDescription_Kind_Args* args) -> PJRT_Error* {
    args->device_kind = setting("FAKE_TPU_KIND", "TPU v2");
    args->device_kind_size = std::string_view(args->device_kind).size();
    return nullptr;
  };
  api.PJRT_Client_Compile = [](PJRT_Client_Compile_Args* args) {
    return std::string_view(setting("FAKE_TPU_COMPILE", "")) == "fail"
               ? make_error("UNIMPLEMENTED")
               : cpu->PJRT_Client_Compile(args);
  };
  api.PJRT_Executable_GetCompiledMemoryStats =
      [](PJRT_Executable_GetCompiledMemoryStats_Args* args) {
        PJRT_Error* const error = refuse_if_short(args);
        return error != nullptr ? error : cpu->PJRT_Executable_GetCompiledMemoryStats(args);
      };
  api.PJRT_Executable_DeserializeAndLoad = [](PJRT_Executable_DeserializeAndLoad_Args* args) {
    PJRT_Error* const error = refuse_if_short(args);
    return error != nullptr ? error : cpu->PJRT_Executable_DeserializeAndLoad(args);
  };
  if (setting("FAKE_TPU_SLOW_UPLOADS") != nullptr) slow_down_uploads(api);
  if (setting("FAKE_TPU_HOST") != nullptr) become_host(api);
  return api;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] const PJRT_Api* GetPjrtApi() {
  static const PJRT_Api api = make_api();
  return &api;
}
