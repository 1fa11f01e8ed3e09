#pragma once

#include "firesteel/parallel/sharing.h"

namespace firesteel::detail {

/// The processes of a launcher, which talk through c10d. Each reads other samples and holds the
/// whole model. A rank may in turn split its batch among devices, as `devices` says.
/// The folder ranks/ has the mechanisms that this uses.
class RankSharing final : public Sharing {
 public:
  explicit RankSharing(std::shared_ptr<const Sharing> devices) : devices_(std::move(devices)) {}

  bool splits_data() const override { return true; }
  int64_t parts_on(std::optional<c10::Device> device) const override {
    return devices_->parts_on(device);
  }
  void upload(int64_t parts, c10::function_ref<void()> copy) const override {
    devices_->upload(parts, copy);
  }
  void split(int64_t parts, at::Tensor& tensor) const override { devices_->split(parts, tensor); }

  void make_equal(at::TensorList tensors, std::string_view what) const override;
  bool spans_hosts(std::optional<c10::Device> /*device*/) const override { return false; }
  void separate_seeds(c10::function_ref<uint64_t(int)> new_seed) const override;

  bool needs_gradients() const override;
  std::unique_ptr<GradientExchange> make_exchange(at::TensorList parameters,
                                                  bool is_wanted) const override;
  at::Tensor reduce_loss(const at::Tensor& loss, double count, bool is_sum) const override;

  bool has_talking_layers() const override;
  bool backward_talks() const override;

 private:
  std::shared_ptr<const Sharing> devices_;
};

}  // namespace firesteel::detail
