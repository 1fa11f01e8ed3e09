#include "firesteel/amp/guarded_step.h"

#include <ATen/ATen.h>

#include "firesteel/devices/backend.h"
#include "firesteel/optim/optimizer_ref.h"
#include "firesteel/optim/ties.h"

namespace firesteel::detail {

std::shared_ptr<GuardedStep> GuardedStep::launch(GradScaler& scaler,
                                                 torch::optim::Optimizer& optimizer) {
  if (scaler.find(optimizer) == nullptr) scaler.unscale(optimizer);
  const GradScaler::FiniteCheck& check = *scaler.find(optimizer);
  if (!check.found.defined() || check.overflowed || check.stepped) return nullptr;
  const c10::Device device = check.found.device();
  if (!backend_of(device).has_streams()) return nullptr;
  drop_repeats(optimizer);
  std::vector<bool> has_gradient;
  for (const at::Tensor& parameter : parameters_of(optimizer)) {
    const at::Tensor& gradient = parameter.grad();
    if (gradient.defined() && gradient.layout() != at::kStrided) return nullptr;
    has_gradient.push_back(gradient.defined());
  }
  std::optional<FusedUpdate> update = FusedUpdate::for_graph(optimizer, has_gradient, device);
  if (!update) return nullptr;
  auto read_flag = backend_of(device).read_later(check.found);
  update->launch({}, check.found);
  update->count_step();
  return std::shared_ptr<GuardedStep>(
      new GuardedStep(scaler, optimizer, std::move(*update), std::move(read_flag)));
}

void GuardedStep::scale_ahead() const {
  const at::Tensor& found = scaler_.find(optimizer_)->found;
  scaler_.next_scale_ = at::full_like(found, scaler_.scale_after(/*overflowed=*/false))
                            .masked_fill_(found.ne(0), scaler_.scale_after(/*overflowed=*/true));
}

bool GuardedStep::finish() {
  scaler_.next_scale_.reset();
  const bool overflowed = *read_flag_().const_data_ptr<float>() != 0;
  if (overflowed) update_.uncount_step();
  scaler_.find(optimizer_)->overflowed = overflowed;
  return !overflowed;
}

}  // namespace firesteel::detail
