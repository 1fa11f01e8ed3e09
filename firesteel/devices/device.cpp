#include "firesteel/devices/device.h"

#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <limits>

#include "firesteel/core/error.h"
#include "firesteel/devices/backend.h"
#include "firesteel/io/number_text.h"

namespace firesteel {
namespace {

[[noreturn]] void fail_unknown(std::string_view name) {
  detail::fail("device",
               "expected auto, cpu, cuda, xla or tpu, with an optional index as in 'cuda:1', ",
               "but got '", name, "'");
}

c10::DeviceType parse_type(std::string_view name) {
  const std::string_view kind = name.substr(0, name.find(':'));
  if (kind == "cpu") return c10::kCPU;
  if (kind == "cuda") return c10::kCUDA;
  if (kind == "xla" || kind == "tpu") return c10::kXLA;
  fail_unknown(name);
}

// The index after the colon, or -1 if there is no colon.
c10::DeviceIndex parse_index(std::string_view name) {
  const size_t colon = name.find(':');
  if (colon == std::string_view::npos) {
    return -1;
  }
  const std::string_view digits = name.substr(colon + 1);
  const int index = detail::parse_number<int>(digits).value_or(-1);
  if (index < 0) {
    fail_unknown(name);
  }
  if (index > std::numeric_limits<c10::DeviceIndex>::max()) {
    detail::fail_missing_device(name);
  }
  return static_cast<c10::DeviceIndex>(index);
}

}  // namespace

c10::Device device(std::string_view name) {
  if (name != "auto") {
    const detail::Backend& backend = detail::backend_of(parse_type(name));
    return backend.choose(name, parse_index(name));
  }
  // From the last, so that a TPU comes before a GPU.
  for (auto all = detail::backends(); !all.empty(); all.pop_back()) {
    if (all.back()->presence() == detail::Presence::accelerator)
      return all.back()->choose(name, -1);
  }
  return c10::kCPU;
}

void require_device(c10::Device device) {
  if (device.is_cpu() || device.is_meta()) {
    return;
  }
  if (!c10::impl::hasDeviceGuardImpl(device.type())) {
    detail::fail_missing_device(device.str(), ": this LibTorch was built without it");
  }
  if (const int count = detail::backend_of(device).count(); count == 0 || device.index() >= count) {
    detail::fail_missing_device(device.str());
  }
}

void sync(c10::Device device) {
  const detail::Backend& backend = detail::backend_of(device);
  if (!backend.is_lazy()) return;
  require_device(device);
  backend.sync(detail::with_index(device).index());
}

void wait(c10::Device device) {
  if (device.is_meta()) return;
  require_device(device);
  detail::backend_of(device).wait(detail::with_index(device).index());
}

}  // namespace firesteel
