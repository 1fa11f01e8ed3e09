#include "firesteel/backends/cpu/adam_step.h"

#include <cmath>

#include "firesteel/backends/cpu/matmul.h"

namespace firesteel::detail::cpu {

bool AdamTensors::suit_kernel() const {
  const size_t count = parameters.size();
  if (kernels() == nullptr || count == 0 || gradients.size() != count || means.size() != count ||
      squares.size() != count || steps.size() != count || !is_plain_float(steps[0])) {
    return false;
  }
  for (size_t i = 0; i < count; ++i) {
    if (!are_alike(parameters[i], gradients[i]) || !are_alike(parameters[i], means[i]) ||
        !are_alike(parameters[i], squares[i]) || !steps[i].is_alias_of(steps[0]) ||
        steps[i].storage_offset() != steps[0].storage_offset()) {
      return false;
    }
  }
  return true;
}

void run_adam(std::span<AdamParameter> parameters, const AdamRates& rates) {
  const auto& [step, lr, beta1, beta2, decay, eps, is_decoupled] = rates;
  const auto step_size = static_cast<float>(lr / (1 - std::pow(beta1, step)));
  const auto inverse_correction = static_cast<float>(1 / std::sqrt(1 - std::pow(beta2, step)));
  for (AdamParameter& parameter : parameters) {
    parameter.step_size = step_size;
    parameter.inverse_correction = inverse_correction;
  }
  kernels()->adam({parameters.data(), std::ssize(parameters), beta1, beta2, static_cast<float>(eps),
                   static_cast<float>(is_decoupled ? 1 - lr * decay : 1),
                   static_cast<float>(is_decoupled ? 0 : decay)});
}

}  // namespace firesteel::detail::cpu
