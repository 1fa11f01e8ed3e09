#pragma once

#include <cstdint>
#include <memory>

#include "firesteel/core/api.h"

/// Lets a progress bar or a timeline hear what a device that compiles its programs is doing.
namespace firesteel::detail {

enum class DeviceActivity : uint8_t {
  compile,
  load,     ///< Of a compiled program, from the cache on disk.
  execute,  ///< The launch; the device may go on after it.
  read      ///< A copy to the host, with the wait for its value.
};

/// Is called on the thread that does the work, and must not use tensors.
class FIRESTEEL_API DeviceListener {
 public:
  virtual ~DeviceListener() = default;
  virtual void begin(DeviceActivity activity) noexcept = 0;
  virtual void end(DeviceActivity activity) noexcept = 0;
};

/// `listener` hears of all activity in the process for as long as it lives.
FIRESTEEL_API void add_device_listener(const std::shared_ptr<DeviceListener>& listener);

/// Tells the listeners that an activity lasts as long as this object.
class FIRESTEEL_API DeviceActivityScope {
 public:
  explicit DeviceActivityScope(DeviceActivity activity);
  ~DeviceActivityScope();
  DeviceActivityScope(const DeviceActivityScope&) = delete;
  DeviceActivityScope& operator=(const DeviceActivityScope&) = delete;

 private:
  struct Listeners;
  friend void add_device_listener(const std::shared_ptr<DeviceListener>& listener);

  DeviceActivity activity_;
  std::shared_ptr<const Listeners> listeners_;  // Those that heard it begin.
};

}  // namespace firesteel::detail
