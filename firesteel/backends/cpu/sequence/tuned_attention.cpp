#include <ATen/ATen.h>
#include <torch/library.h>

#include "firesteel/backends/cpu/sequence/attention_task.h"
#include "firesteel/backends/cpu/tuned_scope.h"

namespace firesteel::detail::cpu {
namespace {

std::optional<Attention> tuned_attention_of(const at::Tensor& query, const at::Tensor& key,
                                            const at::Tensor& value, double dropout, bool causal,
                                            const at::Tensor& mask, std::optional<double> scale) {
  if (!TunedScope::active() || dropout != 0) return std::nullopt;
  auto task = attention_of(query, key, value, mask, scale, causal);
  if (task) point_at_inputs(*task, query, key, value, mask);
  return task;
}

std::tuple<at::Tensor, at::Tensor> tuned_attention(c10::DispatchKeySet keys,
                                                   const at::Tensor& query, const at::Tensor& key,
                                                   const at::Tensor& value, double dropout,
                                                   bool causal,
                                                   const std::optional<at::Tensor>& mask,
                                                   std::optional<double> scale) {
  auto task =
      tuned_attention_of(query, key, value, dropout, causal, mask.value_or(at::Tensor()), scale);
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
  auto task =
      tuned_attention_of(query, key, value, dropout, causal, mask.value_or(at::Tensor()), scale);
  if (!task || !is_plain_float(gradient) || !has_contiguous_rows(out) || !is_plain_float(log_sum) ||
      gradient.sizes() != query.sizes() || out.sizes() != query.sizes() ||
      log_sum.sizes() != query.sizes().slice(0, 3)) {
    return at::_ops::_scaled_dot_product_flash_attention_for_cpu_backward::redispatch(
        keys & kBackends, gradient, query, key, value, out, log_sum, dropout, causal, mask, scale);
  }
  task->out = heads_of(out);
  task->log_sum = heads_of(log_sum);
  return attention_gradients(*task, gradient);
}

TORCH_LIBRARY_IMPL(aten, BackendSelect, library) {
  library.impl("_scaled_dot_product_flash_attention_for_cpu", TORCH_FN(tuned_attention));
  library.impl("_scaled_dot_product_flash_attention_for_cpu_backward",
               TORCH_FN(tuned_attention_backward));
}

}  // namespace
}  // namespace firesteel::detail::cpu
