#include "firesteel/devices/device.h"
#include "firesteel/distributed/process_role.h"
#include "firesteel/parallel/rank_sharing.h"
#include "firesteel/parallel/replica_sharing.h"
#include "firesteel/parallel/sharing.h"
#include "firesteel/parallel/solo_sharing.h"

namespace firesteel::detail {
namespace {

std::shared_ptr<const Sharing> choose_among_devices(std::optional<int64_t> replicas,
                                                    std::optional<c10::Device> device) {
  if (wanted_replicas(replicas) == 1) return std::make_shared<SoloSharing>();
  // Starts XLA's runtime, which alone knows of the other hosts.
  if (device && device->is_xla()) require_device(*device);
  return std::make_shared<ReplicaSharing>(replicas);
}

}  // namespace

std::shared_ptr<const Sharing> choose_sharing(std::optional<int64_t> replicas,
                                              std::optional<c10::Device> device) {
  std::shared_ptr<const Sharing> devices = choose_among_devices(replicas, device);
  if (!process_role().has_other_ranks) return devices;
  return std::make_shared<RankSharing>(std::move(devices));
}

}  // namespace firesteel::detail
