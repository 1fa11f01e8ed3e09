#include "firesteel/backends/xla/pjrt/client.h"

#include <algorithm>

#include "firesteel/core/error.h"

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

// Empty if the plugin gives none.
std::string serialized_topology(const Plugin& plugin, PJRT_Client* client) {
  auto get = make_args<PJRT_Client_TopologyDescription_Args>();
  get.client = client;
  if (!plugin.succeeded(plugin.api().PJRT_Client_TopologyDescription(&get))) return "";
  auto args = make_args<PJRT_TopologyDescription_Serialize_Args>();
  args.topology = get.topology;
  if (!plugin.succeeded(plugin.api().PJRT_TopologyDescription_Serialize(&args))) return "";
  const std::unique_ptr<PJRT_SerializedTopology, void (*)(PJRT_SerializedTopology*)> owner(
      args.serialized_topology, args.serialized_topology_deleter);
  return {args.serialized_bytes, args.serialized_bytes_size};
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
  all_devices_ = describe_all(plugin, {all.devices, all.num_devices});
  for (const Device& device : all_devices_) all_ids_.push_back(device.description.id);
}

// Not every plugin describes its topology, so the devices' places count too.
std::string PluginClient::topology() const {
  std::string text = serialized_topology(plugin(), client_.get());
  for (const Device& device : all_devices_) {
    const Description& it = device.description;
    text += concat('|', it.id, ' ', it.process, ' ', it.kind);
    const auto place = find_value<std::vector<int64_t>>(it.attributes, "coords");
    for (const int64_t coordinate : place.value_or(std::vector<int64_t>()))
      text += concat(' ', coordinate);
  }
  return text;
}

PluginClient::Upload PluginClient::upload(const Device& device, PJRT_Buffer_Type type,
                                          std::span<const int64_t> shape, const void* data) const {
  auto args = make_args<PJRT_Client_BufferFromHostBuffer_Args>();
  args.client = client_.get();
  args.data = data;
  args.type = type;
  args.dims = shape.data();
  args.num_dims = shape.size();
  // On the CPU, the copy that is made during the call is the whole transfer.
  args.host_buffer_semantics = platform_ == "cpu"
                                   ? PJRT_HostBufferSemantics_kImmutableOnlyDuringCall
                                   : PJRT_HostBufferSemantics_kImmutableUntilTransferCompletes;
  args.device = device.handle;
  plugin().check(plugin().api().PJRT_Client_BufferFromHostBuffer(&args),
                 "copy a tensor to the device");
  return {{plugin(), args.buffer}, {plugin(), args.done_with_host_buffer}};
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
