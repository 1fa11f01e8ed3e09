#include "firesteel/backends/cpu/sequence/attention_task.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ExpandUtils.h>

#include <cmath>

namespace firesteel::detail::cpu {

bool has_contiguous_rows(const at::Tensor& tensor) {
  return is_plain_float(tensor) && tensor.dim() == 4 && tensor.stride(3) == 1;
}

bool are_attention_sizes(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                         const at::Tensor& mask) {
  const auto are_heads = [](const at::Tensor& it) { return is_plain_float(it) && it.dim() == 4; };
  return kernels() != nullptr && are_heads(query) && are_heads(key) && are_heads(value) &&
         key.sizes() == value.sizes() && key.size(0) == query.size(0) &&
         query.size(1) % key.size(1) == 0 && key.size(3) == query.size(3) &&
         (!mask.defined() || at::is_expandable_to(mask.sizes(), {query.size(0), query.size(1),
                                                                 query.size(2), key.size(2)}));
}

Attention attention_for(const at::Tensor& query, const at::Tensor& key, const at::Tensor& mask,
                        std::optional<double> scale, bool causal) {
  const auto mask_stride = [&](int64_t axis) {
    return mask.defined() && mask.dim() >= -axis && mask.size(axis) > 1 ? mask.stride(axis) : 0;
  };
  return {.batch = query.size(0),
          .heads = query.size(1),
          .key_heads = key.size(1),
          .queries = query.size(2),
          .keys = key.size(2),
          .width = query.size(3),
          .scale = static_cast<float>(scale.value_or(1 / std::sqrt(query.size(3)))),
          .causal = causal,
          .mask = {nullptr, mask_stride(-4), mask_stride(-3), mask_stride(-2)},
          .mask_key_stride = mask_stride(-1)};
}

std::optional<Attention> attention_of(const at::Tensor& query, const at::Tensor& key,
                                      const at::Tensor& value, const at::Tensor& mask,
                                      std::optional<double> scale, bool causal) {
  if (!are_attention_sizes(query, key, value, mask) || !has_contiguous_rows(query) ||
      !has_contiguous_rows(key) || !has_contiguous_rows(value) || !(scale.value_or(1) > 0) ||
      (mask.defined() && (!is_plain_float(mask) || (mask.dim() != 2 && mask.dim() != 4))) ||
      !beats_blas(query.size(2), key.size(2), key.size(3))) {
    return std::nullopt;
  }
  // The kernels have a lane for each query, so very few of them leave most of a vector idle.
  if (query.size(2) < 4 && key.size(2) > 32) return std::nullopt;
  return attention_for(query, key, mask, scale, causal);
}

Attention::Heads heads_of(const at::Tensor& tensor) {
  return {const_cast<float*>(tensor.const_data_ptr<float>()), tensor.stride(0), tensor.stride(1),
          tensor.stride(2)};
}

at::Tensor new_heads(at::IntArrayRef sizes) {
  at::DimVector swapped(sizes);
  std::swap(swapped[1], swapped[2]);
  return at::Tensor(at::detail::empty_cpu(swapped, at::kFloat)).transpose(1, 2);
}

void point_at_inputs(Attention& task, const at::Tensor& query, const at::Tensor& key,
                     const at::Tensor& value, const at::Tensor& mask) {
  task.query = heads_of(query);
  task.key = heads_of(key);
  task.value = heads_of(value);
  if (mask.defined()) task.mask.data = const_cast<float*>(mask.const_data_ptr<float>());
}

std::tuple<at::Tensor, at::Tensor, at::Tensor> attention_gradients(Attention task,
                                                                   const at::Tensor& gradient) {
  const at::Tensor rows = has_contiguous_rows(gradient) ? gradient : gradient.contiguous();
  const std::array key_sizes{task.batch, task.key_heads, task.keys, task.width};
  std::tuple results{new_heads(gradient.sizes()), new_heads(key_sizes), new_heads(key_sizes)};
  task.out_gradient = heads_of(rows);
  task.query_gradient = heads_of(std::get<0>(results));
  task.key_gradient = heads_of(std::get<1>(results));
  task.value_gradient = heads_of(std::get<2>(results));
  kernels()->sequence->attend_backward(task);
  return results;
}

}  // namespace firesteel::detail::cpu
