#include "firesteel/train/forward/settings.h"

#include "firesteel/optim/clip.h"

namespace firesteel::detail {

void clip_gradients(const TrainingSettings& settings, const torch::optim::Optimizer& optimizer) {
  if (!settings.clip_grad_norm && !settings.clip_grad_value) return;
  const std::vector<at::Tensor> parameters = parameters_of(optimizer);
  if (settings.clip_grad_norm) clip_grad_norm(parameters, *settings.clip_grad_norm);
  if (settings.clip_grad_value) clip_grad_value(parameters, *settings.clip_grad_value);
}

}  // namespace firesteel::detail
