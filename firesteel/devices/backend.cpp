#include "firesteel/devices/backend.h"

#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <array>
#include <deque>

#include "firesteel/core/error.h"
#include "firesteel/devices/device.h"
#include "firesteel/devices/replay.h"

namespace firesteel::detail {
namespace {

constinit std::array<const Backend*, c10::COMPILE_TIME_MAX_DEVICE_TYPES> registered_backends{};

// For a type of device that only LibTorch knows.
class OtherBackend final : public Backend {
 public:
  using Backend::Backend;

  DeviceProperties properties(c10::DeviceIndex index) const override {
    refuse("properties", index);
  }
  MemoryInfo memory(c10::DeviceIndex index) const override { refuse("memory_info", index); }

 private:
  [[noreturn]] void refuse(std::string_view where, c10::DeviceIndex index) const {
    fail(where, "expected a cpu, cuda or xla device, got ", c10::Device(type(), index));
  }
};

const Backend& other_backend(c10::DeviceType type) {
  static const auto* const others = [] {
    auto* const all = new std::deque<OtherBackend>;
    for (size_t i = 0; i < registered_backends.size(); ++i) {
      all->emplace_back(static_cast<c10::DeviceType>(i));
    }
    return all;
  }();
  return others->at(static_cast<size_t>(type));
}

}  // namespace

Presence Backend::presence() const {
  return count() > 0 ? Presence::accelerator : Presence::absent;
}

std::string Backend::summary() const {
  const int devices = count();
  if (devices == 0) return "";
  const std::string first = c10::Device(type_, 0).str();
  const c10::Device last(type_, static_cast<c10::DeviceIndex>(devices - 1));
  return devices == 1 ? first : concat(first, " to ", last);
}

int Backend::count() const {
  return c10::impl::hasDeviceGuardImpl(type_) ? c10::impl::getDeviceGuardImpl(type_)->deviceCount()
                                              : 0;
}

c10::Device Backend::choose(std::string_view /*name*/, c10::DeviceIndex index) const {
  require_device({type_, index});
  return with_index({type_, index});
}

std::unique_ptr<Replayer> Backend::make_replayer(c10::DeviceIndex /*index*/,
                                                 bool /*is_tuned*/) const {
  return nullptr;
}

void Backend::wait(c10::DeviceIndex index) const {
  c10::impl::getDeviceGuardImpl(type_)->synchronizeDevice(index);
}

const Backend& backend_of(c10::DeviceType type) {
  const Backend* const own = registered_backends.at(static_cast<size_t>(type));
  return own != nullptr ? *own : other_backend(type);
}

std::vector<const Backend*> backends() {
  std::vector<const Backend*> all(registered_backends.begin(), registered_backends.end());
  std::erase(all, nullptr);
  return all;
}

bool has_backend(c10::DeviceType type) {
  return registered_backends.at(static_cast<size_t>(type)) != nullptr;
}

bool register_backend(const Backend* backend) {
  registered_backends.at(static_cast<size_t>(backend->type())) = backend;
  return true;
}

c10::Device with_index(c10::Device device) {
  if (device.has_index() || device.is_cpu()) return device;
  return c10::impl::getDeviceGuardImpl(device.type())->getDevice();
}

void fail_missing_device(std::string_view name, std::string_view reason) {
  std::string present;
  for (const Backend* backend : backends()) {
    const std::string summary = backend->summary();
    if (!summary.empty()) present += (present.empty() ? "" : ", ") + summary;
  }
  fail("device", "'", name, "' is not available", reason, "; this machine has ", present);
}

}  // namespace firesteel::detail
