#include "firesteel/train/forward/settings.h"

#include <c10/util/Type.h>

#include "firesteel/optim/clip.h"

namespace firesteel::detail {

bool is_builtin_loss(const std::type_info& type) {
  const std::string name = c10::demangle(type.name());
  return name.starts_with("torch::nn::") && name.ends_with("LossImpl");
}

void clip_gradients(const TrainingSettings& settings, const torch::optim::Optimizer& optimizer) {
  if (!settings.clip_grad_norm && !settings.clip_grad_value) return;
  const std::vector<at::Tensor> parameters = parameters_of(optimizer);
  if (settings.clip_grad_norm) clip_grad_norm(parameters, *settings.clip_grad_norm);
  if (settings.clip_grad_value) clip_grad_value(parameters, *settings.clip_grad_value);
}

}  // namespace firesteel::detail
