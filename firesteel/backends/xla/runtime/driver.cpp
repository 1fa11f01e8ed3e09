#include "firesteel/backends/xla/runtime/driver.h"

#include <algorithm>

#include "firesteel/backends/xla/runtime/compiler.h"
#include "firesteel/backends/xla/runtime/constants_check.h"
#include "firesteel/backends/xla/runtime/device_properties.h"

namespace firesteel::detail::xla {
namespace {

// Older plugins do not read Shardy's operations in a program.
void require_partitioner(const pjrt::Plugin& plugin) {
  constexpr int kOldestWithShardy = 70;
  const int minor = plugin.api().pjrt_api_version.minor_version;
  if (minor >= kOldestWithShardy) return;
  fail("xla", "expected PJRT API 0.", kOldestWithShardy, " or later for replicas, but ",
       plugin.path().string(), " has 0.", minor, ". Upgrade the plugin, or use one device");
}

class PjrtDriver final : public Driver {
 public:
  bool knows_devices() const override { return client_is_started(); }
  bool holds_values() const override { return true; }

  std::vector<DeviceProperties> list_devices() const override {
    std::vector<pjrt::Description> descriptions;
    for (const pjrt::Device& device : client().devices())
      descriptions.push_back(device.description);
    return to_properties(client().platform(), descriptions);
  }

  int count_all_devices() const override { return static_cast<int>(client().all_ids().size()); }

  Replicas find_replicas(DeviceIndex first, int count) const override {
    if (count > 1) require_partitioner(client().plugin());
    Replicas replicas;
    if (first + count <= std::ssize(client().devices())) {
      for (int i = 0; i < count; ++i) {
        replicas.device_ids.push_back(client().devices().at(first + i).description.id);
        replicas.local.push_back(i);
      }
    } else {
      replicas.device_ids = client().all_ids();
      for (const pjrt::Device& device : client().devices()) {
        replicas.local.push_back(std::ranges::find(replicas.device_ids, device.description.id) -
                                 replicas.device_ids.begin());
      }
    }
    return replicas;
  }

  std::optional<pjrt::MemoryStats> memory_stats(DeviceIndex index) const override {
    return client().memory_stats(device_at(index));
  }

  DeviceBuffer::Handles upload(const LazyType& type, const void* data,
                               BufferPlacement placement) override {
    return copy_to_devices(type, data, placement);
  }

  Lazies run(const Linearization& trace, const std::vector<StorageCell*>& cells, Cut cut) override {
    if (spans_hosts(cells[0]->device(), trace.replicas)) digest_constants(trace);
    return PendingGraph::of(cells[0]->device()).executor().run(trace, cut);
  }

  void note_read(const at::Tensor& /*tensor*/) override { note_determinism(); }
};

// Never destroyed, since static tensors use it while the process exits.
Driver*& installed_driver() {
  static Driver* instance = new PjrtDriver;
  return instance;
}

}  // namespace

Driver& driver() { return *installed_driver(); }

void install_driver(Driver* other) { delete std::exchange(installed_driver(), other); }

}  // namespace firesteel::detail::xla
