#include "firesteel/backends/cpu/matmul.h"

#include <algorithm>

namespace firesteel::detail::cpu {
bool has_slow_blas() {
#ifdef __x86_64__
  return __builtin_cpu_is("amd") != 0;
#else
  return false;
#endif
}

// Elsewhere, LibTorch's BLAS loses only where its cost of a call counts.
bool beats_blas(int64_t rows, int64_t columns, int64_t depth) {
  if (has_slow_blas() && rows >= 4 && columns >= 4) return true;
  return rows * std::max<int64_t>(columns, 16) * depth <= 1 << 18;
}

bool is_plain_float(const at::Tensor& tensor) {
  return tensor.defined() && tensor.is_cpu() && tensor.layout() == at::kStrided &&
         tensor.scalar_type() == at::kFloat && !tensor.is_nested() && !tensor.is_neg() &&
         !tensor._is_zerotensor() && tensor.numel() > 0;
}

bool are_alike(const at::Tensor& a, const at::Tensor& b) {
  if (!is_plain_float(a) || !is_plain_float(b) || a.sizes() != b.sizes()) return false;
  for (int64_t axis = 0; axis < a.dim(); ++axis) {
    if (a.size(axis) > 1 && a.stride(axis) != b.stride(axis)) return false;
  }
  return a.is_non_overlapping_and_dense();
}

std::optional<Product> product_of(const at::Tensor& a, const at::Tensor& b) {
  if (kernels() == nullptr || !is_plain_float(a) || !is_plain_float(b) || a.dim() != b.dim() ||
      a.size(-1) != b.size(-2) || (a.dim() == 3 && a.size(0) != b.size(0)) ||
      !beats_blas(a.size(-2), b.size(-1), a.size(-1))) {
    return std::nullopt;
  }
  return Product{.rows = a.size(-2),
                 .columns = b.size(-1),
                 .depth = a.size(-1),
                 .a = {nullptr, a.stride(-2), a.stride(-1)},
                 .b = {nullptr, b.stride(-2), b.stride(-1)},
                 .out_stride = b.size(-1)};
}

bool is_bias(const at::Tensor& bias, const at::Scalar& beta, const at::Scalar& alpha,
             const Product& product) {
  return is_plain_float(bias) && bias.dim() == 1 && bias.size(0) == product.columns &&
         bias.is_contiguous() && beta.equal(1) && alpha.equal(1);
}

}  // namespace firesteel::detail::cpu
