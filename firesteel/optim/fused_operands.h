#pragma once

// What both the planning and the launching of a FusedUpdate need.

#include <ATen/ATen.h>

#include "firesteel/optim/fused.h"
#include "firesteel/optim/fused_update.h"

namespace firesteel::detail {

/// The kernels walk raw memory, so every operand must be laid out as its parameter is.
inline bool is_laid_out_like(const at::Tensor& tensor, const at::Tensor& parameter) {
  TORCH_CHECK(tensor.sizes() == parameter.sizes(), "Optimizer::step: expected state of shape ",
              parameter.sizes(), " as its parameter has, got ", tensor.sizes());
  return tensor.device() == parameter.device() && tensor.dtype() == parameter.dtype() &&
         ((tensor.is_contiguous() && parameter.is_contiguous()) ||
          tensor.strides() == parameter.strides());
}

inline at::Tensor laid_out_like(const at::Tensor& tensor, const at::Tensor& parameter) {
  return is_laid_out_like(tensor, parameter) ? tensor : at::empty_like(parameter).copy_(tensor);
}

/// Calls `visit` with the options as the type that they are.
template <class Visit>
void with_options(UpdateRule rule, const torch::optim::OptimizerOptions& options,
                  const Visit& visit) {
  switch (rule) {
    case UpdateRule::sgd:
      return visit(static_cast<const SGDOptions&>(options));
    case UpdateRule::adam:
      return visit(static_cast<const AdamOptions&>(options));
    case UpdateRule::adamw:
      return visit(static_cast<const AdamWOptions&>(options));
    case UpdateRule::adagrad:
      return visit(static_cast<const AdagradOptions&>(options));
  }
}

}  // namespace firesteel::detail
