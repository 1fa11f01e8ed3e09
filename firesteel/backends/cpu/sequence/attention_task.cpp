#include "firesteel/backends/cpu/sequence/attention_task.h"

#include <ATen/Parallel.h>

#include <cmath>

namespace firesteel::detail::cpu {

bool has_contiguous_rows(const at::Tensor& tensor) {
  return is_plain_float(tensor) && tensor.dim() == 4 && tensor.stride(3) == 1;
}

std::optional<Attention> attention_of(const at::Tensor& query, const at::Tensor& key,
                                      const at::Tensor& value, std::optional<double> scale,
                                      bool causal) {
  constexpr int64_t kMostKeys = 2048;
  if (kernels() == nullptr || !has_contiguous_rows(query) || !has_contiguous_rows(key) ||
      !has_contiguous_rows(value) || !(scale.value_or(1) > 0) || key.sizes() != value.sizes() ||
      key.sizes().slice(0, 2) != query.sizes().slice(0, 2) || key.size(3) != query.size(3) ||
      key.size(2) > kMostKeys || query.size(0) * query.size(1) < at::get_num_threads() ||
      !beats_blas(query.size(2), key.size(2), key.size(3))) {
    return std::nullopt;
  }
  return Attention{query.size(0), query.size(1),
                   query.size(2), key.size(2),
                   query.size(3), static_cast<float>(scale.value_or(1 / std::sqrt(query.size(3)))),
                   causal};
}

}  // namespace firesteel::detail::cpu
