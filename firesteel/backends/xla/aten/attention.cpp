// Attention with no mask of the caller's. ATen's general form scales both the queries and the keys,
// and looks for rows that are wholly masked; each of those is another pass over a large tensor.

#include <ATen/ATen.h>
#include <ATen/ops/scaled_dot_product_attention_native.h>
#include <torch/library.h>

#include <cmath>
#include <limits>

namespace firesteel::detail::xla {
namespace {

bool are_plain_heads(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                     bool grouped) {
  const auto fits = [&](const at::Tensor& x) {
    return x.dim() == 4 && x.numel() > 0 && x.scalar_type() == at::kFloat &&
           x.device() == query.device() && x.size(0) == query.size(0);
  };
  return fits(query) && fits(key) && fits(value) && key.size(3) == query.size(3) &&
         key.sizes().slice(1, 2) == value.sizes().slice(1, 2) &&
         (grouped ? query.size(1) % key.size(1) == 0 : query.size(1) == key.size(1));
}

at::Tensor attention(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                     const std::optional<at::Tensor>& mask, double dropout, bool is_causal,
                     std::optional<double> scale, bool grouped) {
  if (mask || !are_plain_heads(query, key, value, grouped)) {
    return at::native::scaled_dot_product_attention(query, key, value, mask, dropout, is_causal,
                                                    scale, grouped);
  }
  // The heads that share a key head are further rows of its product.
  const auto multiply = [&](const at::Tensor& heads, const at::Tensor& shared) {
    if (heads.size(1) == shared.size(1)) return heads.matmul(shared);
    return heads.reshape({heads.size(0), shared.size(1), -1, heads.size(3)})
        .matmul(shared)
        .view({heads.size(0), heads.size(1), heads.size(2), -1});
  };
  at::Tensor scores = multiply(query, key.mT()) * scale.value_or(1 / std::sqrt(query.size(3)));
  if (is_causal) {
    const at::Tensor later =
        at::ones({query.size(2), key.size(2)}, query.options().dtype(at::kBool)).triu(1);
    scores = scores.masked_fill(later, -std::numeric_limits<double>::infinity());
  }
  return multiply(at::dropout(scores.softmax(-1), dropout, /*train=*/true), value);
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
