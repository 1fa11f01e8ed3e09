#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "firesteel/backends/xla/pjrt/analysis.h"
#include "firesteel/backends/xla/pjrt/buffer.h"

namespace firesteel::detail::xla::pjrt {

/// A compiled program, loaded on its devices.
class Executable {
 public:
  struct LaunchResult {
    std::vector<Buffer> outputs;  ///< All of the first device's, then the second's, and so on.
    std::vector<DeviceEvent> done;
  };

  Executable(const Plugin& plugin, PJRT_LoadedExecutable* loaded);

  /// Starts the program on this process's `devices`, and returns before it ends. `arguments` are
  /// ordered as the outputs are. Those that the program marks as donated lose their memory, except
  /// those whose indices are in `kept`. By `launch_id`, the runtime can tell that the hosts have
  /// launched different programs. It takes 0 for none.
  LaunchResult launch(std::span<PJRT_Buffer* const> arguments, size_t devices,
                      std::span<const int64_t> kept, int launch_id) const;

  /// Bytes for `PluginClient::deserialize`, or nothing if the plugin cannot give them.
  std::optional<std::string> serialize() const;

  std::optional<ProgramMemory> memory() const { return memory_of(plugin(), executable_.get()); }
  NamedValues costs() const { return costs_of(plugin(), executable_.get()); }

 private:
  const Plugin& plugin() const { return *loaded_.get_deleter().plugin; }

  Owned<PJRT_LoadedExecutable> loaded_;
  Owned<PJRT_Executable> executable_;
  size_t output_count_ = 0;
};

}  // namespace firesteel::detail::xla::pjrt
