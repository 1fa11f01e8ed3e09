#include <ATen/ATen.h>
#include <ATen/EmptyTensor.h>
#include <torch/library.h>

#include "firesteel/backends/cpu/sequence/attention_task.h"
#include "firesteel/backends/cpu/tuned_scope.h"

namespace firesteel::detail::cpu {
namespace {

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
  kernels()->sequence->attend(*task);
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
  kernels()->sequence->attend_backward(*task);
  return results;
}

TORCH_LIBRARY_IMPL(aten, BackendSelect, library) {
  library.impl("_scaled_dot_product_flash_attention_for_cpu", TORCH_FN(tuned_attention));
  library.impl("_scaled_dot_product_flash_attention_for_cpu_backward",
               TORCH_FN(tuned_attention_backward));
}

}  // namespace
}  // namespace firesteel::detail::cpu
