#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "firesteel/backends/xla/pjrt/plugin.h"

namespace firesteel::detail::xla::pjrt {

/// The end of some work on a device.
class DeviceEvent {
 public:
  DeviceEvent() = default;
  DeviceEvent(const Plugin& plugin, PJRT_Event* event) : event_(event, {&plugin}) {}

  /// Blocks until the work is done, and throws its error as a failure to do `action`.
  void await(std::string_view action) const;
  /// Whether `await` would return at once.
  bool is_ready() const;

 private:
  Owned<PJRT_Event> event_;
};

/// An array on a device. Its contents may still be on their way.
class Buffer {
 public:
  Buffer(const Plugin& plugin, PJRT_Buffer* buffer) : buffer_(buffer, {&plugin}) {}

  PJRT_Buffer* get() const { return buffer_.get(); }

  /// Waits for the contents and copies them out, row-major whatever the device's layout.
  void copy_to_host(size_t rank, std::span<std::byte> destination) const;

  /// Starts a copy to another device of this process.
  Buffer copy_to(PJRT_Device* device) const;

 private:
  const Plugin& plugin() const { return *buffer_.get_deleter().plugin; }
  void await_contents() const;

  Owned<PJRT_Buffer> buffer_;
};

}  // namespace firesteel::detail::xla::pjrt
