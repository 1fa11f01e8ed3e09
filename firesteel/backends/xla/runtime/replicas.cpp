#include "firesteel/backends/xla/runtime/replicas.h"

#include <map>
#include <mutex>

#include "firesteel/backends/xla/lazy/node_pool.h"
#include "firesteel/backends/xla/runtime/driver.h"

namespace firesteel::detail::xla {

int most_replicas(DeviceIndex first) { return driver().count_all_devices() - first; }

const Replicas& replicas_of(DeviceIndex first, int count) {
  static std::mutex mutex;
  static auto* const known = new std::map<std::pair<DeviceIndex, int>, Replicas>;
  const std::scoped_lock lock(mutex);
  const auto found = known->find({first, count});
  if (found != known->end()) return found->second;
  if (count > most_replicas(first)) {
    fail("xla", "expected at most ", most_replicas(first),
         " replicas, one for each device from xla:", int{first}, " on, got ", count,
         device_properties().at(0).platform == "cpu" ? ". CPU_NUM_DEVICES adds devices" : "");
  }
  return known->emplace(std::pair(first, count), driver().find_replicas(first, count))
      .first->second;
}

Lazy split_rows(const Lazy& x, int count) {
  auto node = new_node(LazyNode::LazyKind::operation, OpForm("split"), x.dtype(), x.shape());
  node->operands.push_back(x);
  node->split = count;
  return Lazy(std::move(node));
}

}  // namespace firesteel::detail::xla
