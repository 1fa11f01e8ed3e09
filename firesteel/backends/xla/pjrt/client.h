#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "firesteel/backends/xla/pjrt/compile_options.h"
#include "firesteel/backends/xla/pjrt/executable.h"

namespace firesteel::detail::xla::pjrt {

struct Device {
  PJRT_Device* handle = nullptr;
  Description description;
};

struct MemoryStats {
  int64_t used = 0;
  std::optional<int64_t> peak;
  std::optional<int64_t> limit;
};

/// A plugin's connection to its devices.
class PluginClient {
 public:
  PluginClient(const Plugin& plugin, const NamedValues& options);

  const Plugin& plugin() const { return *client_.get_deleter().plugin; }

  /// As in "cpu" or "tpu".
  const std::string& platform() const { return platform_; }
  const std::string& platform_version() const { return platform_version_; }

  /// The devices that this process can use, by rising id.
  const std::vector<Device>& devices() const { return devices_; }
  /// The ids of the devices of all hosts, sorted.
  const std::vector<int>& all_ids() const { return all_ids_; }

  /// Text that differs between two slices whose devices are laid out or connected differently.
  std::string topology() const;

  struct Upload {
    Buffer buffer;
    DeviceEvent done_with_data;
  };
  /// Starts to copy a row-major array to `device`. `data` must stay as it is until the event.
  Upload upload(const Device& device, PJRT_Buffer_Type type, std::span<const int64_t> shape,
                const void* data) const;

  /// Nothing if the plugin keeps none, as the CPU's does not.
  std::optional<MemoryStats> memory_stats(const Device& device) const;

  Executable compile(std::string stablehlo, const CompileOptions& options) const;
  Executable deserialize(std::string_view bytes) const;

 private:
  Owned<PJRT_Client> client_;
  std::string platform_;
  std::string platform_version_;
  std::vector<Device> devices_;
  std::vector<Device> all_devices_;
  std::vector<int> all_ids_;
};

}  // namespace firesteel::detail::xla::pjrt
