#pragma once

#include "firesteel/parallel/solo_sharing.h"

namespace firesteel::detail {

/// `firesteel launch --replicas` sets it.
inline constexpr const char* kReplicasVariable = "FIRESTEEL_REPLICAS";

/// The replicas that the option asks for, or else the launcher. It may be `all_devices`.
int64_t wanted_replicas(std::optional<int64_t> option);

/// One process on several XLA devices. It splits the batch's rows among them, and XLA's partitioner
/// puts all communication into the compiled step. So the rest is as on one device.
///
/// A TPU slice has one such process on each host. Every host reads the whole batch and uploads its
/// own devices' rows. XLA assumes that all hold the same weights, so `make_equal` sends them.
class ReplicaSharing : public SoloSharing {
 public:
  explicit ReplicaSharing(std::optional<int64_t> option) : option_(option) {}

  int64_t parts_on(std::optional<c10::Device> device) const override;
  void upload(int64_t parts, c10::function_ref<void()> copy) const override;
  void split(int64_t parts, at::Tensor& tensor) const override;

  void make_equal(at::TensorList tensors, std::string_view what) const override;
  bool spans_hosts(std::optional<c10::Device> device) const override;

 private:
  std::optional<int64_t> option_;
};

}  // namespace firesteel::detail
