#include "firesteel/cpu/matmul.h"

#include <ATen/ATen.h>
#include <ATen/EmptyTensor.h>
#include <torch/library.h>

#include "firesteel/cpu/tuned_scope.h"

namespace firesteel::detail::cpu {
namespace {

// LibTorch's BLAS is MKL, which reaches less than half of an AMD processor's rate. On others, it
// loses only where its cost of a call counts.
bool beats_blas(int64_t rows, int64_t columns, int64_t depth) {
#ifdef __x86_64__
  if (__builtin_cpu_is("amd") && rows > 1 && columns >= 4) return true;
#endif
  return rows * std::max<int64_t>(columns, 16) * depth <= 1 << 18;
}

at::Tensor new_result(Product& product, const at::Tensor& a, const at::Tensor& b,
                      at::IntArrayRef sizes) {
  at::Tensor result = at::detail::empty_cpu(sizes, at::kFloat);
  product.a.data = a.const_data_ptr<float>();
  product.b.data = b.const_data_ptr<float>();
  product.out = result.mutable_data_ptr<float>();
  return result;
}

std::optional<Product> tuned_product(const at::Tensor& a, const at::Tensor& b, int64_t rank) {
  return TunedScope::active() && a.dim() == rank ? product_of(a, b) : std::nullopt;
}

constexpr c10::DispatchKeySet kBackends(c10::DispatchKeySet::FULL_AFTER,
                                        c10::DispatchKey::BackendSelect);

at::Tensor tuned_mm(c10::DispatchKeySet keys, const at::Tensor& a, const at::Tensor& b) {
  auto product = tuned_product(a, b, 2);
  if (!product) return at::_ops::mm::redispatch(keys & kBackends, a, b);
  at::Tensor result = new_result(*product, a, b, {product->rows, product->columns});
  kernels()->multiply(*product);
  return result;
}

at::Tensor tuned_addmm(c10::DispatchKeySet keys, const at::Tensor& bias, const at::Tensor& a,
                       const at::Tensor& b, const at::Scalar& beta, const at::Scalar& alpha) {
  auto product = tuned_product(a, b, 2);
  if (!product || !is_bias(bias, beta, alpha, *product)) {
    return at::_ops::addmm::redispatch(keys & kBackends, bias, a, b, beta, alpha);
  }
  at::Tensor result = new_result(*product, a, b, {product->rows, product->columns});
  product->bias = bias.const_data_ptr<float>();
  kernels()->multiply(*product);
  return result;
}

at::Tensor tuned_bmm(c10::DispatchKeySet keys, const at::Tensor& a, const at::Tensor& b) {
  auto product = tuned_product(a, b, 3);
  if (!product) return at::_ops::bmm::redispatch(keys & kBackends, a, b);
  at::Tensor result = new_result(*product, a, b, {a.size(0), product->rows, product->columns});
  kernels()->multiply_stacks({*product, a.size(0), a.stride(0), b.stride(0)});
  return result;
}

// This key comes just before every device's kernel, and these operators have no use for it.
TORCH_LIBRARY_IMPL(aten, BackendSelect, library) {
  library.impl("mm", TORCH_FN(tuned_mm));
  library.impl("addmm", TORCH_FN(tuned_addmm));
  library.impl("bmm", TORCH_FN(tuned_bmm));
}

}  // namespace

bool is_plain_float(const at::Tensor& tensor) {
  return tensor.defined() && tensor.is_cpu() && tensor.layout() == at::kStrided &&
         tensor.scalar_type() == at::kFloat && !tensor.is_nested() && !tensor.is_neg() &&
         !tensor._is_zerotensor() && tensor.numel() > 0;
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
