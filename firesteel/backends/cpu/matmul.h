#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

#include "firesteel/backends/cpu/kernels.h"

namespace firesteel::detail::cpu {

/// LibTorch's BLAS is MKL, which keeps its fastest kernels from an AMD processor.
bool has_slow_blas();

/// Whether the kernels multiply matrices of these sizes faster than LibTorch on this processor.
bool beats_blas(int64_t rows, int64_t columns, int64_t depth);

/// Whether the kernels can read it: strided float32 memory on the CPU, with at least one element.
bool is_plain_float(const at::Tensor& tensor);

/// Whether both are dense floats of one shape, with their elements in the same order.
bool are_alike(const at::Tensor& a, const at::Tensor& b);

/// The product of the last two axes, for a contiguous result and with no pointer set. Empty if the
/// operands do not fit, or if LibTorch's kernel is the faster for this processor and shape.
std::optional<Product> product_of(const at::Tensor& a, const at::Tensor& b);

/// Whether `addmm` adds just a contiguous row to its product.
bool is_bias(const at::Tensor& bias, const at::Scalar& beta, const at::Scalar& alpha,
             const Product& product);

}  // namespace firesteel::detail::cpu
