#include "firesteel/devices/properties.h"

#include <iomanip>
#include <mutex>
#include <unordered_set>

#include "firesteel/core/error.h"
#include "firesteel/devices/announce.h"
#include "firesteel/devices/backend.h"
#include "firesteel/devices/device.h"

namespace firesteel {
namespace {

// Throws if `given` is not there. A device of a type that has no back end refuses by itself.
c10::DeviceIndex index_to_describe(c10::Device given) {
  return (detail::has_backend(given.type()) ? device(given.str()) : given).index();
}

}  // namespace

std::vector<c10::Device> devices() {
  std::vector<c10::Device> all;
  for (const detail::Backend* backend : detail::backends()) {
    if (backend->presence() == detail::Presence::absent) continue;
    for (int i = 0; i < backend->count(); ++i) {
      all.push_back(device(c10::Device(backend->type(), static_cast<c10::DeviceIndex>(i)).str()));
    }
  }
  return all;
}

DeviceProperties properties(c10::Device device) {
  return detail::backend_of(device).properties(index_to_describe(device));
}

MemoryInfo memory_info(c10::Device device) {
  return detail::backend_of(device).memory(index_to_describe(device));
}

std::optional<std::string> tpu_version(c10::Device device) {
  return properties(device).tpu_version;
}

std::string describe(c10::Device device) {
  constexpr double kGibibyte = 1 << 30;
  const DeviceProperties it = properties(device);
  std::ostringstream line = detail::plain_stream();
  if (it.tpu_version && it.tpu_version != it.kind) {
    line << "TPU " << *it.tpu_version;
  } else if (it.platform == "cpu" && !device.is_cpu()) {
    line << c10::DeviceTypeName(device.type()) << " on the CPU";
  } else {
    line << it.kind;
  }
  if (it.chip) line << ", chip " << *it.chip;
  if (it.core) line << ", core " << *it.core;
  line << " (" << it.name << ')' << std::fixed << std::setprecision(1);
  if (const MemoryInfo memory = memory_info(device); memory.free && memory.total) {
    line << ", " << static_cast<double>(*memory.free) / kGibibyte << " of "
         << static_cast<double>(*memory.total) / kGibibyte << " GiB free";
  }
  return line.str();
}

void detail::announce_training(c10::Device device) {
  static std::mutex mutex;
  static std::unordered_set<c10::Device> announced;
  const std::scoped_lock lock(mutex);
  if (has_backend(device.type()) && announced.insert(device).second) {
    announce(device, "training on " + describe(device));
  }
}

}  // namespace firesteel
