#pragma once

#include "firesteel/parallel/sharing.h"

namespace firesteel::detail {

/// One process on one device: nothing is split or sent.
class SoloSharing : public Sharing {
 public:
  bool splits_data() const override { return false; }
  int64_t parts_on(std::optional<c10::Device> /*device*/) const override { return 1; }
  void upload(int64_t /*parts*/, c10::function_ref<void()> copy) const override { copy(); }
  void split(int64_t /*parts*/, at::Tensor& /*tensor*/) const override {}

  void make_equal(at::TensorList /*tensors*/, std::string_view /*what*/) const override {}
  bool spans_hosts(std::optional<c10::Device> /*device*/) const override { return false; }
  void separate_seeds(c10::function_ref<uint64_t(int)> /*new_seed*/) const override {}

  bool needs_gradients() const override { return false; }
  std::unique_ptr<GradientExchange> make_exchange(at::TensorList /*parameters*/,
                                                  bool /*is_wanted*/) const override {
    return nullptr;
  }
  at::Tensor reduce_loss(const at::Tensor& loss, double /*count*/, bool /*is_sum*/) const override {
    return loss;
  }

  bool has_talking_layers() const override { return false; }
  bool backward_talks() const override { return false; }
};

}  // namespace firesteel::detail
