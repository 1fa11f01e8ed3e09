#include "firesteel/backends/cpu/sequence/softmax_task.h"

#include <ATen/ATen.h>
#include <ATen/EmptyTensor.h>
#include <torch/library.h>

#include "firesteel/backends/cpu/tuned_scope.h"

namespace firesteel::detail::cpu {

std::optional<Softmax> softmax_of(const at::Tensor& in, int64_t axis, SoftmaxKind kind) {
  if (kernels() == nullptr || !is_plain_float(in) || axis < -in.dim() || axis >= in.dim()) {
    return std::nullopt;
  }
  if (axis < 0) axis += in.dim();
  return Softmax{.rows = c10::multiply_integers(in.sizes().slice(0, axis)),
                 .columns = in.size(axis),
                 .depth = c10::multiply_integers(in.sizes().slice(axis + 1)),
                 .logarithm = kind == SoftmaxKind::logarithm,
                 .is_safe = kind == SoftmaxKind::safe};
}

namespace {

/// Undefined if LibTorch is to do it. `gradient` is undefined for the forward pass.
at::Tensor try_softmax(const at::Tensor& in, const at::Tensor& gradient, int64_t axis,
                       SoftmaxKind kind) {
  auto task = TunedScope::active() ? softmax_of(in, axis, kind) : std::nullopt;
  if (!task) return {};
  const at::Tensor dense = in.contiguous();
  const at::Tensor dense_gradient = gradient.defined() ? gradient.contiguous() : gradient;
  at::Tensor out = at::detail::empty_cpu(in.sizes(), at::kFloat);
  task->in = dense.const_data_ptr<float>();
  if (gradient.defined()) task->gradient = dense_gradient.const_data_ptr<float>();
  task->out = out.mutable_data_ptr<float>();
  kernels()->sequence->softmax(*task);
  return out;
}

template <class Operator, SoftmaxKind kKind>
at::Tensor tuned_softmax(c10::DispatchKeySet keys, const at::Tensor& in, int64_t axis,
                         bool widens) {
  const at::Tensor out = widens ? at::Tensor() : try_softmax(in, {}, axis, kKind);
  return out.defined() ? out : Operator::redispatch(keys & kBackends, in, axis, widens);
}

at::Tensor tuned_safe_softmax(c10::DispatchKeySet keys, const at::Tensor& in, int64_t axis,
                              std::optional<at::ScalarType> type) {
  const at::Tensor out = type ? at::Tensor() : try_softmax(in, {}, axis, SoftmaxKind::safe);
  return out.defined() ? out
                       : at::_ops::_safe_softmax::redispatch(keys & kBackends, in, axis, type);
}

template <class Operator, SoftmaxKind kKind>
at::Tensor tuned_softmax_backward(c10::DispatchKeySet keys, const at::Tensor& gradient,
                                  const at::Tensor& result, int64_t axis, at::ScalarType type) {
  const bool fits = type == at::kFloat && is_plain_float(gradient) && is_plain_float(result) &&
                    gradient.sizes() == result.sizes();
  const at::Tensor out = fits ? try_softmax(result, gradient, axis, kKind) : at::Tensor();
  return out.defined() ? out : Operator::redispatch(keys & kBackends, gradient, result, axis, type);
}

TORCH_LIBRARY_IMPL(aten, BackendSelect, library) {
  using enum SoftmaxKind;
  namespace ops = at::_ops;
  library.impl("_softmax", tuned_softmax<ops::_softmax, plain>);
  library.impl("_log_softmax", tuned_softmax<ops::_log_softmax, logarithm>);
  library.impl("_safe_softmax", tuned_safe_softmax);
  library.impl("_softmax_backward_data",
               tuned_softmax_backward<ops::_softmax_backward_data, plain>);
  library.impl("_log_softmax_backward_data",
               tuned_softmax_backward<ops::_log_softmax_backward_data, logarithm>);
}

}  // namespace
}  // namespace firesteel::detail::cpu
