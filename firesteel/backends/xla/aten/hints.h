#pragma once

// Hints for XLA's compiler, which change no value. Each is an operator in the namespace
// `firesteel`, so that the tracer sees it and a captured step keeps it. Autograd does not see them.

#include <ATen/core/Tensor.h>

#include <vector>

namespace firesteel::detail::xla {

/// Copies of `tensors`, none of which the compiler may use before all of `tensors` exist.
std::vector<at::Tensor> behind_barrier(at::TensorList tensors);

/// Deals the rows of `tensor` out to that many replicas, in place.
void deal_out_rows(const at::Tensor& tensor, int64_t replicas);

}  // namespace firesteel::detail::xla
