// LibTorch's operators that take Firesteel's kernels inside a TunedScope. In all other cases each
// passes its call on, errors included.

#include <ATen/ATen.h>
#include <ATen/EmptyTensor.h>
#include <ATen/Version.h>
#include <torch/library.h>

#include <algorithm>

#include "firesteel/backends/cpu/adam_step.h"
#include "firesteel/backends/cpu/matmul.h"
#include "firesteel/backends/cpu/tuned_scope.h"

namespace firesteel::detail::cpu {
namespace {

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

// With AVX2 alone, LibTorch multiplies 16-bit floats dozens of times slower than 32-bit ones.
bool should_widen(const at::Tensor& a, const at::Tensor& b) {
  static const bool is_slow = at::get_cpu_capability() == "AVX2";
  const auto is_plain = [](const at::Tensor& t) {
    return t.is_cpu() && t.layout() == at::kStrided && !t.is_nested();
  };
  return TunedScope::active() && is_slow &&
         (a.scalar_type() == at::kBFloat16 || a.scalar_type() == at::kHalf) &&
         a.dtype() == b.dtype() && is_plain(a) && is_plain(b);
}

at::Tensor tuned_mm(c10::DispatchKeySet keys, const at::Tensor& a, const at::Tensor& b) {
  if (should_widen(a, b)) return tuned_mm(keys, a.to(at::kFloat), b.to(at::kFloat)).to(a.dtype());
  auto product = tuned_product(a, b, 2);
  if (!product) return at::_ops::mm::redispatch(keys & kBackends, a, b);
  at::Tensor result = new_result(*product, a, b, {product->rows, product->columns});
  kernels()->multiply(*product);
  return result;
}

at::Tensor tuned_addmm(c10::DispatchKeySet keys, const at::Tensor& bias, const at::Tensor& a,
                       const at::Tensor& b, const at::Scalar& beta, const at::Scalar& alpha) {
  if (should_widen(a, b) && should_widen(a, bias)) {
    return tuned_addmm(keys, bias.to(at::kFloat), a.to(at::kFloat), b.to(at::kFloat), beta, alpha)
        .to(a.dtype());
  }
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
  if (should_widen(a, b)) return tuned_bmm(keys, a.to(at::kFloat), b.to(at::kFloat)).to(a.dtype());
  auto product = tuned_product(a, b, 3);
  if (!product) return at::_ops::bmm::redispatch(keys & kBackends, a, b);
  at::Tensor result = new_result(*product, a, b, {a.size(0), product->rows, product->columns});
  kernels()->multiply_stacks({*product, a.size(0), a.stride(0), b.stride(0)});
  return result;
}

bool can_map(const at::Tensor& a, const at::Tensor& b) {
  return TunedScope::active() && kernels() != nullptr && are_alike(a, b) &&
         a.is_contiguous(a.suggest_memory_format());
}

at::Tensor mapped(Operation operation, const at::Tensor& a, const at::Tensor& b) {
  at::Tensor out = at::detail::empty_strided_cpu(a.sizes(), a.strides(), at::kFloat);
  kernels()->map({operation, a.numel(), out.mutable_data_ptr<float>(), a.const_data_ptr<float>(),
                  b.const_data_ptr<float>()});
  return out;
}

template <class Operator, Operation kOperation>
at::Tensor tuned_activation(c10::DispatchKeySet keys, const at::Tensor& x) {
  return can_map(x, x) ? mapped(kOperation, x, x) : Operator::redispatch(keys & kBackends, x);
}

at::Tensor tuned_silu_backward(c10::DispatchKeySet keys, const at::Tensor& gradient,
                               const at::Tensor& x) {
  if (can_map(gradient, x)) return mapped(Operation::silu_backward, gradient, x);
  return at::_ops::silu_backward::redispatch(keys & kBackends, gradient, x);
}

bool is_known_gelu(std::string_view approximate) {
  return approximate == "none" || approximate == "tanh";
}

at::Tensor tuned_gelu(c10::DispatchKeySet keys, const at::Tensor& x, std::string_view approximate) {
  if (!can_map(x, x) || !is_known_gelu(approximate)) {
    return at::_ops::gelu::redispatch(keys & kBackends, x, approximate);
  }
  return mapped(approximate == "none" ? Operation::gelu : Operation::gelu_tanh, x, x);
}

at::Tensor tuned_gelu_backward(c10::DispatchKeySet keys, const at::Tensor& gradient,
                               const at::Tensor& x, std::string_view approximate) {
  if (!can_map(gradient, x) || !is_known_gelu(approximate)) {
    return at::_ops::gelu_backward::redispatch(keys & kBackends, gradient, x, approximate);
  }
  return mapped(approximate == "none" ? Operation::gelu_backward : Operation::gelu_tanh_backward,
                gradient, x);
}

template <class Operator>
void tuned_adam(c10::DispatchKeySet keys, at::TensorList parameters, at::TensorList gradients,
                at::TensorList means, at::TensorList squares, at::TensorList maxima,
                at::TensorList steps, double lr, double beta1, double beta2, double weight_decay,
                double eps, bool amsgrad, bool maximize, const std::optional<at::Tensor>& scale,
                const std::optional<at::Tensor>& found_inf) {
  if (!TunedScope::active() || amsgrad || maximize || scale || found_inf ||
      !AdamTensors{parameters, gradients, means, squares, steps}.suit_kernel()) {
    return Operator::redispatch(keys & kBackends, parameters, gradients, means, squares, maxima,
                                steps, lr, beta1, beta2, weight_decay, eps, amsgrad, maximize,
                                scale, found_inf);
  }
  c10::SmallVector<AdamParameter, 32> parts;
  for (size_t i = 0; i < parameters.size(); ++i) {
    parts.push_back({parameters[i].numel(), parameters[i].mutable_data_ptr<float>(),
                     gradients[i].const_data_ptr<float>(), means[i].mutable_data_ptr<float>(),
                     squares[i].mutable_data_ptr<float>()});
  }
  run_adam(parts, {*steps[0].const_data_ptr<float>(), lr, beta1, beta2, weight_decay, eps,
                   std::same_as<Operator, at::_ops::_fused_adamw_>});
}

TORCH_LIBRARY_IMPL(aten, BackendSelect, library) {
  library.impl("mm", TORCH_FN(tuned_mm));
  library.impl("addmm", TORCH_FN(tuned_addmm));
  library.impl("bmm", TORCH_FN(tuned_bmm));
  library.impl("_fused_adam_", TORCH_FN(tuned_adam<at::_ops::_fused_adam_>));
  library.impl("_fused_adamw_", TORCH_FN(tuned_adam<at::_ops::_fused_adamw_>));
  library.impl("tanh", &tuned_activation<at::_ops::tanh, Operation::tanh>);
  library.impl("sigmoid", &tuned_activation<at::_ops::sigmoid, Operation::sigmoid>);
  library.impl("silu", &tuned_activation<at::_ops::silu, Operation::silu>);
  library.impl("silu_backward", TORCH_FN(tuned_silu_backward));
  library.impl("gelu", TORCH_FN(tuned_gelu));
  library.impl("gelu_backward", TORCH_FN(tuned_gelu_backward));
}

}  // namespace
}  // namespace firesteel::detail::cpu
