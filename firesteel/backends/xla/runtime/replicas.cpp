#include "firesteel/backends/xla/runtime/replicas.h"

#include <map>
#include <mutex>

#include "firesteel/backends/xla/lazy/node_pool.h"
#include "firesteel/backends/xla/runtime/driver.h"

namespace firesteel::detail::xla {

SharedWork& shared_work() {
  static auto* const instance = new SharedWork;
  return *instance;
}

bool spans_hosts(DeviceIndex first, int count) {
  return count > 1 && !replicas_of(first, count).is_on_one_host();
}

int most_replicas(DeviceIndex first) { return driver().count_all_devices() - first; }

void require_whole_slice(DeviceIndex first, int64_t count) {
  if (first == 0 && count == most_replicas(0)) return;
  fail("xla", "a slice of several hosts trains on all of its ", most_replicas(0),
       " devices, with the model on xla:0; got ", count, " replicas from xla:", int{first});
}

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
  if (first + count > std::ssize(device_properties())) require_whole_slice(first, count);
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
