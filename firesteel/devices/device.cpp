#include "firesteel/devices/device.h"

#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <charconv>
#include <limits>
#include <nlohmann/json.hpp>
#include <optional>

#include "firesteel/core/error.h"
#include "firesteel/devices/tpu_host.h"
#include "firesteel/devices/xla_backend.h"
#include "firesteel/io/launch/placement.h"

namespace firesteel {
namespace {

namespace backend = detail::xla_backend;

int guard_device_count(c10::DeviceType type) {
  return c10::impl::hasDeviceGuardImpl(type) ? c10::impl::getDeviceGuardImpl(type)->deviceCount()
                                             : 0;
}

std::string name_range(std::string_view kind, int count) {
  return count == 1 ? detail::concat(kind, ":0")
                    : detail::concat(kind, ":0 to ", kind, ":", count - 1);
}

// Counting XLA devices would take a TPU's lock, so the caller passes the count if it has one.
std::string present_devices(std::optional<int> xla_count = std::nullopt) {
  std::string names = "cpu";
  if (const int count = guard_device_count(c10::kCUDA); count > 0) {
    names += ", " + name_range("cuda", count);
  }
  names += ", " + (xla_count ? name_range("xla", *xla_count) : "xla");
  return names + (backend::targets_tpu() ? " (a TPU)" : " (not a TPU)");
}

[[noreturn]] void fail_missing(std::string_view name, std::string_view reason,
                               std::optional<int> xla_count = std::nullopt) {
  detail::fail("device", "'", name, "' is not available", reason, "; this machine has ",
               present_devices(xla_count));
}

[[noreturn]] void fail_unknown(std::string_view name) {
  detail::fail("device",
               "expected auto, cpu, cuda, xla or tpu, with an optional index as in 'cuda:1', ",
               "but got '", name, "'");
}

// The index after the colon, or -1 if there is no colon.
c10::DeviceIndex parse_index(std::string_view name) {
  const size_t colon = name.find(':');
  if (colon == std::string_view::npos) {
    return -1;
  }
  const std::string_view digits = name.substr(colon + 1);
  int index = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), index);
  if (error != std::errc() || end != digits.end() || index < 0) {
    fail_unknown(name);
  }
  if (index > std::numeric_limits<c10::DeviceIndex>::max()) {
    fail_missing(name, "");
  }
  return static_cast<c10::DeviceIndex>(index);
}

c10::Device with_index(c10::Device device) {
  if (device.has_index() || device.is_cpu()) {
    return device;
  }
  return device.is_xla() ? c10::Device(c10::kXLA, backend::current_device())
                         : c10::impl::getDeviceGuardImpl(device.type())->getDevice();
}

// It becomes the current one, so that no rank makes a context on another's. A launcher that shows
// each process one GPU has chosen already.
c10::Device own_gpu() {
  const int index = guard_device_count(c10::kCUDA) > 1 ? detail::placement().local_rank : 0;
  const c10::Device gpu(c10::kCUDA, static_cast<c10::DeviceIndex>(index));
  require_device(gpu);
  c10::impl::getDeviceGuardImpl(c10::kCUDA)->setDevice(gpu);
  return gpu;
}

}  // namespace

c10::Device device(std::string_view name) {
  if (name == "auto") {
    if (backend::targets_tpu()) {
      return device("tpu");
    }
    return device(guard_device_count(c10::kCUDA) > 0 ? "cuda" : "cpu");
  }

  const std::string_view kind = name.substr(0, name.find(':'));
  if (kind != "cpu" && kind != "cuda" && kind != "xla" && kind != "tpu") {
    fail_unknown(name);
  }
  const c10::DeviceIndex index = parse_index(name);
  if (kind == "cpu") {
    if (index > 0) {
      fail_missing(name, "");
    }
    return c10::kCPU;
  }
  if (kind == "tpu" && !backend::targets_tpu()) {
    fail_missing(
        name,
        detail::tpu_chips().empty()
            ? ": there is no TPU chip. Run on a TPU VM, or use 'xla', which here runs on the CPU"
            : ": there is a TPU chip, but PJRT_DEVICE or FIRESTEEL_XLA_PLUGIN chooses another "
              "platform. Unset it");
  }
  if (kind == "cuda" && index < 0 && detail::placement().world_size > 1) return own_gpu();
  const c10::Device named(kind == "cuda" ? c10::kCUDA : c10::kXLA, index);
  require_device(named);
  if (kind == "tpu" && !backend::targets_tpu())
    fail_missing(name, ": TPU_LIBRARY_PATH is a plugin for another platform");
  return with_index(named);
}

void require_device(c10::Device device) {
  if (device.is_cpu() || device.is_meta()) {
    return;
  }
  if (device.is_xla()) {
    if (const int count = backend::device_count(); device.index() >= count) {
      fail_missing(device.str(), "", count);
    }
    return;
  }
  if (!c10::impl::hasDeviceGuardImpl(device.type())) {
    fail_missing(device.str(), ": this LibTorch was built without it");
  }
  if (const int count = guard_device_count(device.type()); count == 0 || device.index() >= count) {
    fail_missing(device.str(), "");
  }
}

void sync(c10::Device device) {
  if (device.is_xla()) {
    backend::sync(with_index(device).index());
  }
}

void wait(c10::Device device) {
  if (device.is_cpu() || device.is_meta()) {
    return;
  }
  require_device(device);
  const c10::DeviceIndex index = with_index(device).index();
  if (device.is_xla()) {
    backend::wait(index);
  } else {
    c10::impl::getDeviceGuardImpl(device.type())->synchronizeDevice(index);
  }
}

XlaReport xla_report() { return backend::report(); }

std::string to_json(const XlaReport& report) {
  return nlohmann::ordered_json{{"compiles", report.compiles},
                                {"cache_hits", report.cache_hits},
                                {"executions", report.executions},
                                {"transfers_to_host", report.transfers_to_host},
                                {"transfers_to_device", report.transfers_to_device},
                                {"live_buffers", report.live_buffers},
                                {"live_bytes", report.live_bytes},
                                {"fallbacks", report.fallbacks}}
      .dump();
}

std::vector<std::string> xla_lowered_operators() { return backend::lowered_operators(); }

}  // namespace firesteel
