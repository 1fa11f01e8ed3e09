#include "firesteel/backends/xla/replicas.h"

#include <climits>

#include "firesteel/backends/xla/aten/hints.h"
#include "firesteel/backends/xla/aten/storage.h"
#include "firesteel/backends/xla/hosts.h"
#include "firesteel/backends/xla/runtime/cell.h"
#include "firesteel/backends/xla/runtime/replicas.h"

namespace firesteel::detail::xla {

int64_t count_replicas(c10::DeviceIndex first, std::optional<int64_t> wanted, bool on_this_host) {
  const int64_t count = wanted.value_or(most_replicas(first));
  if (host_index() && on_this_host && count == most_replicas(first)) return device_count() - first;
  if (host_index() && !on_this_host) require_whole_slice(first, count);
  return std::ssize(
      replicas_of(first, static_cast<int>(std::min<int64_t>(count, INT_MAX))).device_ids);
}

void split(at::Tensor& tensor, int64_t replicas) {
  const GraphLock lock(graph_mutex());
  if (read(tensor).node()->split == replicas) return;
  // A copy costs nothing here, and keeps the tensor's place in autograd.
  tensor = tensor.clone();
  deal_out_rows(tensor, replicas);
}

}  // namespace firesteel::detail::xla
