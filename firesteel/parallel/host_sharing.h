#pragma once

#include "firesteel/parallel/replica_sharing.h"

namespace firesteel::detail {

/// Replicas on the hosts of a TPU slice, with one process on each host. Every host reads the whole
/// batch and uploads its own devices' rows. XLA assumes that all hosts hold the same weights and
/// never copies them from one to another, so they are compared before training.
class HostSharing final : public ReplicaSharing {
 public:
  using ReplicaSharing::ReplicaSharing;

  bool needs_comparison() const override { return true; }
  bool are_equal(at::TensorList weights, c10::Device device) const override;
};

/// Sends each replica of `sharing` one of `numbers`, which are on the host, and tells whether all
/// got the same.
FIRESTEEL_API bool replicas_agree(const Sharing& sharing, const at::Tensor& numbers,
                                  c10::Device device);

}  // namespace firesteel::detail
