#include "firesteel/backends/xla/runtime/replicas.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "firesteel/backends/xla/lazy/node_pool.h"
#include "firesteel/core/planning.h"

namespace firesteel::detail::xla {
namespace {

bool spans_hosts() {
  return !is_planning() && client().all_ids().size() > client().devices().size();
}

Replicas find_replicas(DeviceIndex first, int count) {
  if (count > most_replicas(first)) {
    fail("xla", "expected at most ", most_replicas(first),
         " replicas, one for each device from xla:", int{first}, " on, got ", count,
         is_planning() || client().platform() != "cpu" ? "" : ". CPU_NUM_DEVICES adds devices");
  }
  Replicas replicas;
  if (is_planning()) {
    replicas.device_ids.resize(count);
    replicas.local = {0};
  } else if (count == 1 || !spans_hosts()) {
    for (int i = 0; i < count; ++i) {
      replicas.device_ids.push_back(client().devices().at(first + i).description.id);
      replicas.local.push_back(i);
    }
  } else if (first == 0 && count == most_replicas(0)) {
    replicas.device_ids = client().all_ids();
    for (const pjrt::Device& device : client().devices()) {
      replicas.local.push_back(std::ranges::find(replicas.device_ids, device.description.id) -
                               replicas.device_ids.begin());
    }
  } else {
    fail("xla", "a slice of several hosts trains on all of its ", most_replicas(0),
         " devices, with the model on xla:0; got ", count, " replicas from xla:", int{first});
  }
  return replicas;
}

}  // namespace

int most_replicas(DeviceIndex first) {
  return static_cast<int>(is_planning() ? device_properties().size() : client().all_ids().size()) -
         first;
}

const Replicas& replicas_of(DeviceIndex first, int count) {
  static std::mutex mutex;
  static auto* const known = new std::map<std::pair<DeviceIndex, int>, Replicas>;
  const std::scoped_lock lock(mutex);
  const auto found = known->find({first, count});
  if (found != known->end()) return found->second;
  return known->emplace(std::pair(first, count), find_replicas(first, count)).first->second;
}

Lazy split_rows(const Lazy& x, int count) {
  auto node = new_node(LazyNode::LazyKind::operation, OpForm("split"), x.dtype(), x.shape());
  node->operands.push_back(x);
  node->split = count;
  return Lazy(std::move(node));
}

}  // namespace firesteel::detail::xla
