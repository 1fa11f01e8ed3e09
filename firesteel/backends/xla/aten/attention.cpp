// Attention with no mask of the caller's. ATen's general form scales both the queries and the keys,
// and looks for rows that are wholly masked; each of those is another pass over a large tensor.

#include <ATen/ATen.h>
#include <ATen/ops/scaled_dot_product_attention_native.h>
#include <torch/library.h>

#include <cmath>
#include <limits>

namespace firesteel::detail::xla {
namespace {

bool are_plain_heads(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value) {
  const auto fits = [&](const at::Tensor& x) {
    return x.dim() == 4 && x.numel() > 0 && x.scalar_type() == at::kFloat &&
           x.device() == query.device() && x.sizes().slice(0, 2) == query.sizes().slice(0, 2);
  };
  return fits(query) && fits(key) && fits(value) && key.size(3) == query.size(3) &&
         key.size(2) == value.size(2);
}

at::Tensor attention(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                     const std::optional<at::Tensor>& mask, double dropout, bool is_causal,
                     std::optional<double> scale, bool grouped) {
  if (mask || !are_plain_heads(query, key, value)) {
    return at::native::scaled_dot_product_attention(query, key, value, mask, dropout, is_causal,
                                                    scale, grouped);
  }
  at::Tensor scores = query.matmul(key.mT()) * scale.value_or(1 / std::sqrt(query.size(3)));
  if (is_causal) {
    const at::Tensor later =
        at::ones({query.size(2), key.size(2)}, query.options().dtype(at::kBool)).triu(1);
    scores = scores.masked_fill(later, -std::numeric_limits<double>::infinity());
  }
  return at::dropout(scores.softmax(-1), dropout, /*train=*/true).matmul(value);
}

// As a composite: autograd differentiates its parts, and inference mode skips the first key.
TORCH_LIBRARY_IMPL(aten, AutogradXLA, library) {
  library.impl("scaled_dot_product_attention", TORCH_FN(attention));
}

TORCH_LIBRARY_IMPL(aten, XLA, library) {
  library.impl("scaled_dot_product_attention", TORCH_FN(attention));
}

}  // namespace
}  // namespace firesteel::detail::xla
