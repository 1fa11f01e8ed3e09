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

constexpr c10::DispatchKeySet kBackends(c10::DispatchKeySet::FULL_AFTER,
                                        c10::DispatchKey::BackendSelect);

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

Attention::Heads heads_of(const at::Tensor& tensor) {
  return {const_cast<float*>(tensor.const_data_ptr<float>()), tensor.stride(0), tensor.stride(1),
          tensor.stride(2)};
}

// With the position before the head in memory, as LibTorch's kernel has it.
at::Tensor new_heads(at::IntArrayRef sizes) {
  at::DimVector swapped(sizes);
  std::swap(swapped[1], swapped[2]);
  return at::Tensor(at::detail::empty_cpu(swapped, at::kFloat)).transpose(1, 2);
}

std::optional<Attention> tuned_attention_of(const at::Tensor& query, const at::Tensor& key,
                                            const at::Tensor& value, double dropout, bool causal,
                                            const std::optional<at::Tensor>& mask,
                                            std::optional<double> scale) {
  if (!TunedScope::active() || dropout != 0 || (mask && mask->defined())) return std::nullopt;
  auto task = attention_of(query, key, value, scale, causal);
  if (task) {
    task->query = heads_of(query);
    task->key = heads_of(key);
    task->value = heads_of(value);
  }
  return task;
}

std::tuple<at::Tensor, at::Tensor> tuned_attention(c10::DispatchKeySet keys,
                                                   const at::Tensor& query, const at::Tensor& key,
                                                   const at::Tensor& value, double dropout,
                                                   bool causal,
                                                   const std::optional<at::Tensor>& mask,
                                                   std::optional<double> scale) {
  auto task = tuned_attention_of(query, key, value, dropout, causal, mask, scale);
  if (!task) {
    return at::_ops::_scaled_dot_product_flash_attention_for_cpu::redispatch(
        keys & kBackends, query, key, value, dropout, causal, mask, scale);
  }
  const at::Tensor out = at::empty_like(query);
  const at::Tensor log_sum = new_heads(query.sizes().slice(0, 3));
  task->out = heads_of(out);
  task->log_sum = heads_of(log_sum);
  kernels()->attend(*task);
  return {out, log_sum};
}

std::tuple<at::Tensor, at::Tensor, at::Tensor> tuned_attention_backward(
    c10::DispatchKeySet keys, const at::Tensor& gradient, const at::Tensor& query,
    const at::Tensor& key, const at::Tensor& value, const at::Tensor& out,
    const at::Tensor& log_sum, double dropout, bool causal, const std::optional<at::Tensor>& mask,
    std::optional<double> scale) {
  auto task = tuned_attention_of(query, key, value, dropout, causal, mask, scale);
  if (!task || !has_contiguous_rows(gradient) || !has_contiguous_rows(out) ||
      !is_plain_float(log_sum) || gradient.sizes() != query.sizes() ||
      out.sizes() != query.sizes() || log_sum.sizes() != query.sizes().slice(0, 3)) {
    return at::_ops::_scaled_dot_product_flash_attention_for_cpu_backward::redispatch(
        keys & kBackends, gradient, query, key, value, out, log_sum, dropout, causal, mask, scale);
  }
  const std::tuple results{new_heads(query.sizes()), new_heads(key.sizes()),
                           new_heads(value.sizes())};
  task->out = heads_of(out);
  task->log_sum = heads_of(log_sum);
  task->out_gradient = heads_of(gradient);
  task->query_gradient = heads_of(std::get<0>(results));
  task->key_gradient = heads_of(std::get<1>(results));
  task->value_gradient = heads_of(std::get<2>(results));
  kernels()->attend_backward(*task);
  return results;
}

// Of small windows over contiguous images, each of whose planes counts as an image of one channel.
std::optional<Window> window_over_planes(const at::Tensor& in, at::IntArrayRef size,
                                         at::IntArrayRef stride, at::IntArrayRef padding) {
  if (!TunedScope::active() || kernels() == nullptr || !is_plain_float(in) || in.dim() != 4 ||
      !in.is_contiguous() || in.suggest_memory_format() != at::MemoryFormat::Contiguous ||
      size.size() != 2 || stride.size() != 2 || padding.size() != 2 ||
      in.size(2) * in.size(3) > 1 << 20) {
    return std::nullopt;
  }
  Window window{in.size(0) * in.size(1), 1};
  for (const int i : {0, 1}) {
    const int64_t room = in.size(2 + i) + 2 * padding[i] - size[i];
    if (size[i] < 1 || size[i] > 4 || stride[i] < 1 || padding[i] < 0 || padding[i] > size[i] / 2 ||
        room < 0) {
      return std::nullopt;
    }
    (i == 0 ? window.y : window.x) = {in.size(2 + i), room / stride[i] + 1, size[i], stride[i],
                                      padding[i]};
  }
  return window;
}

std::tuple<at::Tensor, at::Tensor> tuned_max_pool(c10::DispatchKeySet keys, const at::Tensor& in,
                                                  at::IntArrayRef size, at::IntArrayRef stride,
                                                  at::IntArrayRef padding, at::IntArrayRef dilation,
                                                  bool ceil_mode) {
  const auto window = window_over_planes(in, size, stride.empty() ? size : stride, padding);
  if (!window || ceil_mode || dilation != at::IntArrayRef{1, 1}) {
    return at::_ops::max_pool2d_with_indices::redispatch(keys & kBackends, in, size, stride,
                                                         padding, dilation, ceil_mode);
  }
  const std::array sizes{in.size(0), in.size(1), window->y.out, window->x.out};
  const at::Tensor out = at::detail::empty_cpu(sizes, at::kFloat);
  const at::Tensor indices = at::detail::empty_cpu(sizes, at::kLong);
  kernels()->max_pool_planes({*window, in.const_data_ptr<float>(), out.mutable_data_ptr<float>(),
                              indices.mutable_data_ptr<int64_t>()});
  return {out, indices};
}

bool is_tuned_gelu(const at::Tensor& x, std::string_view approximate) {
  return TunedScope::active() && kernels() != nullptr && is_plain_float(x) && x.is_contiguous() &&
         (approximate == "none" || approximate == "tanh");
}

at::Tensor mapped(Formula formula, const at::Tensor& a, const float* b) {
  at::Tensor out = at::empty_like(a);
  kernels()->map({formula, a.numel(), out.mutable_data_ptr<float>(), a.const_data_ptr<float>(), b});
  return out;
}

at::Tensor tuned_gelu(c10::DispatchKeySet keys, const at::Tensor& x, std::string_view approximate) {
  if (!is_tuned_gelu(x, approximate))
    return at::_ops::gelu::redispatch(keys & kBackends, x, approximate);
  return mapped(approximate == "none" ? Formula::gelu : Formula::gelu_tanh, x, nullptr);
}

at::Tensor tuned_gelu_backward(c10::DispatchKeySet keys, const at::Tensor& gradient,
                               const at::Tensor& x, std::string_view approximate) {
  if (!is_tuned_gelu(x, approximate) || !is_tuned_gelu(gradient, approximate) ||
      gradient.sizes() != x.sizes()) {
    return at::_ops::gelu_backward::redispatch(keys & kBackends, gradient, x, approximate);
  }
  return mapped(approximate == "none" ? Formula::gelu_backward : Formula::gelu_tanh_backward,
                gradient, x.const_data_ptr<float>());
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

// This key comes just before every device's kernel, and these operators have no use for it.
TORCH_LIBRARY_IMPL(aten, BackendSelect, library) {
  library.impl("mm", TORCH_FN(tuned_mm));
  library.impl("addmm", TORCH_FN(tuned_addmm));
  library.impl("bmm", TORCH_FN(tuned_bmm));
  library.impl("_scaled_dot_product_flash_attention_for_cpu", TORCH_FN(tuned_attention));
  library.impl("_scaled_dot_product_flash_attention_for_cpu_backward",
               TORCH_FN(tuned_attention_backward));
  library.impl("_fused_adam_", TORCH_FN(tuned_adam<at::_ops::_fused_adam_>));
  library.impl("_fused_adamw_", TORCH_FN(tuned_adam<at::_ops::_fused_adamw_>));
  library.impl("gelu", TORCH_FN(tuned_gelu));
  library.impl("gelu_backward", TORCH_FN(tuned_gelu_backward));
  library.impl("max_pool2d_with_indices", TORCH_FN(tuned_max_pool));
}

}  // namespace
}  // namespace firesteel::detail::cpu
