#include "firesteel/backends/xla/pjrt/client.h"

#include <algorithm>

namespace firesteel::detail::xla::pjrt {
namespace {

constexpr std::string_view kDescribe = "describe the devices";

Owned<PJRT_Client> create_client(const Plugin& plugin, const NamedValues& options) {
  const std::vector<PJRT_NamedValue> values = to_named_values(options);
  auto args = make_args<PJRT_Client_Create_Args>();
  args.create_options = values.data();
  args.num_options = values.size();
  plugin.check(plugin.api().PJRT_Client_Create(&args),
               "start the devices of " + plugin.path().string());
  return {args.client, {&plugin}};
}

std::vector<Device> describe_all(const Plugin& plugin, std::span<PJRT_Device* const> handles) {
  std::vector<Device> devices;
  for (PJRT_Device* const device : handles) {
    auto get = make_args<PJRT_Device_GetDescription_Args>();
    get.device = device;
    plugin.check(plugin.api().PJRT_Device_GetDescription(&get), kDescribe);
    devices.push_back({device, describe(plugin, get.device_description)});
  }
  std::ranges::sort(devices, {}, [](const Device& device) { return device.description.id; });
  return devices;
}

}  // namespace

PluginClient::PluginClient(const Plugin& plugin, const NamedValues& options)
    : client_(create_client(plugin, options)) {
  auto name = make_args<PJRT_Client_PlatformName_Args>();
  name.client = client_.get();
  plugin.check(plugin.api().PJRT_Client_PlatformName(&name), kDescribe);
  platform_.assign(name.platform_name, name.platform_name_size);

  auto version = make_args<PJRT_Client_PlatformVersion_Args>();
  version.client = client_.get();
  plugin.check(plugin.api().PJRT_Client_PlatformVersion(&version), kDescribe);
  platform_version_.assign(version.platform_version, version.platform_version_size);

  auto own = make_args<PJRT_Client_AddressableDevices_Args>();
  own.client = client_.get();
  plugin.check(plugin.api().PJRT_Client_AddressableDevices(&own), kDescribe);
  devices_ = describe_all(plugin, {own.addressable_devices, own.num_addressable_devices});

  auto all = make_args<PJRT_Client_Devices_Args>();
  all.client = client_.get();
  plugin.check(plugin.api().PJRT_Client_Devices(&all), kDescribe);
  for (const Device& device : describe_all(plugin, {all.devices, all.num_devices})) {
    all_ids_.push_back(device.description.id);
  }
}

Buffer PluginClient::upload(const Device& device, PJRT_Buffer_Type type,
                            std::span<const int64_t> shape, const void* data) const {
  static constexpr std::string_view kAction = "copy a tensor to the device";
  auto args = make_args<PJRT_Client_BufferFromHostBuffer_Args>();
  args.client = client_.get();
  args.data = data;
  args.type = type;
  args.dims = shape.data();
  args.num_dims = shape.size();
  args.host_buffer_semantics = PJRT_HostBufferSemantics_kImmutableOnlyDuringCall;
  args.device = device.handle;
  plugin().check(plugin().api().PJRT_Client_BufferFromHostBuffer(&args), kAction);

  Buffer buffer(plugin(), args.buffer);
  DeviceEvent(plugin(), args.done_with_host_buffer).await(kAction);
  return buffer;
}

std::optional<MemoryStats> PluginClient::memory_stats(const Device& device) const {
  Padded<PJRT_Device_MemoryStats_Args> padded;
  auto& args = padded.args;
  args.device = device.handle;
  if (!plugin().succeeded(plugin().api().PJRT_Device_MemoryStats(&args))) return std::nullopt;
  MemoryStats stats{.used = args.bytes_in_use};
  if (args.peak_bytes_in_use_is_set) stats.peak = args.peak_bytes_in_use;
  if (args.bytes_limit_is_set) stats.limit = args.bytes_limit;
  return stats;
}

Executable PluginClient::compile(std::string stablehlo, const CompileOptions& options) const {
  const PJRT_Program program = as_program(stablehlo);
  const std::string serialized_options = options.serialize();
  auto args = make_args<PJRT_Client_Compile_Args>();
  args.client = client_.get();
  args.program = &program;
  args.compile_options = serialized_options.data();
  args.compile_options_size = serialized_options.size();
  plugin().check(plugin().api().PJRT_Client_Compile(&args), "compile a program");
  return {plugin(), args.executable};
}

Executable PluginClient::deserialize(std::string_view bytes) const {
  Padded<PJRT_Executable_DeserializeAndLoad_Args> padded;
  padded.args.client = client_.get();
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage)
  padded.args.serialized_executable = bytes.data();
  padded.args.serialized_executable_size = bytes.size();
  plugin().check(plugin().api().PJRT_Executable_DeserializeAndLoad(&padded.args), "load a program");
  return {plugin(), padded.args.loaded_executable};
}

}  // namespace firesteel::detail::xla::pjrt
