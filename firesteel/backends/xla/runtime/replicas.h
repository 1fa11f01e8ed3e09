#pragma once

#include <optional>
#include <vector>

#include "firesteel/backends/xla/lazy/hash.h"
#include "firesteel/backends/xla/lazy/lazy.h"
#include "firesteel/backends/xla/runtime/client.h"

/// One program on several devices. Tensors keep their whole shapes and their one device. Some are
/// marked as split by rows, all others are on every replica, and XLA's partitioner derives each
/// device's share of the work and the collectives between them.
///
/// On several hosts, only a program in which something is split runs on all of them. Its results
/// are whole on each. Any other runs on this host's devices alone, so hosts may differ in those.
namespace firesteel::detail::xla {

struct Replicas {
  /// The global id of each replica's device.
  std::vector<int> device_ids;
  /// The replicas that this process drives, in the order of its devices from the first one on.
  std::vector<int64_t> local;

  bool is_on_one_host() const { return local.size() == device_ids.size(); }
};

/// Digests of what the hosts must have alike, which they compare now and then. The graph lock
/// guards them.
struct SharedWork {
  /// The programs that ran on several hosts, and the scalars that they were given.
  Fingerprint programs;
  uint64_t launches = 0;
  /// Of each tensor that was uploaded to be split among the hosts, while they are being watched.
  std::optional<std::vector<uint64_t>> batch;
};
SharedWork& shared_work();

/// Whether `count` replicas from `first` on are on more than this host.
bool spans_hosts(DeviceIndex first, int count);

/// How many replicas there can be with `first` as the first device. It counts those of all hosts.
int most_replicas(DeviceIndex first);

/// Throws unless these are all the devices of all hosts.
void require_whole_slice(DeviceIndex first, int64_t count);

/// Throws, with the fix, if there are not that many devices.
const Replicas& replicas_of(DeviceIndex first, int count);

/// `x`, with its rows dealt out in blocks to `count` replicas. They need not divide evenly.
Lazy split_rows(const Lazy& x, int count);

/// Whether `node`, as an argument or a result of a program, has a part on each of `count` replicas.
/// The parts are equal, so the last ones may end in rows of no meaning.
inline bool is_in_parts(const LazyNode& node, int count) {
  return count > 1 && node.split == count && node.type.shape[0] > 1;
}

}  // namespace firesteel::detail::xla
