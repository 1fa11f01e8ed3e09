// What c10 and autograd need to know of the device. None of it starts the runtime.

#include <c10/core/impl/DeviceGuardImplInterface.h>

#include "firesteel/backends/xla/aten/autograd_threads.h"
#include "firesteel/backends/xla/runtime/client.h"
#include "firesteel/backends/xla/runtime/counters.h"
#include "firesteel/devices/device.h"

namespace firesteel::detail::xla {
namespace {

// A device has one queue, so streams and events have nothing to order.
struct XlaGuard final : c10::impl::DeviceGuardImplInterface {
  c10::DeviceType type() const override { return c10::kXLA; }
  c10::Device getDevice() const override { return {c10::kXLA, current_device()}; }
  void setDevice(c10::Device device) const override { uncheckedSetDevice(device); }
  void uncheckedSetDevice(c10::Device device) const noexcept override {
    if (device.has_index()) current_device() = device.index();
  }
  c10::Device exchangeDevice(c10::Device device) const override {
    const c10::Device before = getDevice();
    setDevice(device);
    return before;
  }
  DeviceIndex deviceCount() const noexcept override { return devices_for_autograd(); }

  c10::Stream getStream(c10::Device device) const override {
    return c10::Stream(c10::Stream::DEFAULT, device);
  }
  c10::Stream getDefaultStream(c10::Device device) const override { return getStream(device); }
  c10::Stream exchangeStream(c10::Stream stream) const override { return stream; }
  void record(void** /*event*/, const c10::Stream& /*stream*/, DeviceIndex /*device*/,
              c10::EventFlag /*flag*/) const override {}
  void block(void* /*event*/, const c10::Stream& /*stream*/) const override {}
  void synchronizeStream(const c10::Stream& stream) const override {
    synchronizeDevice(stream.device_index());
  }
  void synchronizeDevice(DeviceIndex device) const override {
    firesteel::wait({c10::kXLA, device});
  }
};

C10_REGISTER_GUARD_IMPL(XLA, XlaGuard);

}  // namespace
}  // namespace firesteel::detail::xla
