// ATen's general form of attention widens half and bfloat16 to float32 before it multiplies, copies
// keys and values for each head that shares them, and scales both the queries and the keys.

#include <ATen/ATen.h>
#include <ATen/ExpandUtils.h>
#include <ATen/ops/scaled_dot_product_attention_native.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/library.h>

#include <cmath>
#include <limits>

namespace firesteel::detail::xla {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

// Batches of 16-bit matrices whose product stays in float32. Its gradient is rounded to 16 bits, so
// that the products of the backward pass take 16-bit operands too.
struct UnroundedProduct : torch::autograd::Function<UnroundedProduct> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& a, const at::Tensor& b) {
    context->save_for_backward({a, b});
    return at::bmm(a, b, at::kFloat);
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const variable_list saved = context->get_saved_variables();
    const at::Tensor grad = grads[0].to(saved[0].scalar_type());
    return {context->needs_input_grad(0) ? grad.bmm(saved[1].mT()) : at::Tensor(),
            context->needs_input_grad(1) ? saved[0].mT().bmm(grad) : at::Tensor()};
  }
};

at::IntArrayRef batch_of(const at::Tensor& x) { return x.sizes().slice(0, x.dim() - 2); }

at::Tensor unrounded_matmul(const at::Tensor& a, const at::Tensor& b) {
  if (!at::isReducedFloatingType(a.scalar_type())) return a.matmul(b);
  const at::DimVector batch = at::infer_size_dimvector(batch_of(a), batch_of(b));
  const auto batch_with = [&](int64_t rows, int64_t columns) {
    at::DimVector shape = batch;
    shape.append({rows, columns});
    return shape;
  };
  const auto matrices = [&](const at::Tensor& x) {
    return x.expand(batch_with(x.size(-2), x.size(-1))).reshape({-1, x.size(-2), x.size(-1)});
  };
  return UnroundedProduct::apply(matrices(a), matrices(b)).view(batch_with(a.size(-2), b.size(-1)));
}

int64_t heads_in(const at::Tensor& x) { return x.dim() > 2 ? x.size(-3) : 1; }

// The heads that share a head of `shared` are further rows of its product.
at::Tensor multiply_heads(const at::Tensor& heads, const at::Tensor& shared,
                          at::Tensor (*product)(const at::Tensor&, const at::Tensor&)) {
  if (heads_in(heads) <= heads_in(shared)) return product(heads, shared);
  at::DimVector shape(heads.sizes().slice(0, heads.dim() - 3));
  shape.append({heads_in(shared), -1, heads.size(-1)});
  const at::Tensor rows = product(heads.reshape(shape), shared);
  shape.assign(rows.sizes().begin(), rows.sizes().end() - 3);
  shape.append({heads.size(-3), heads.size(-2), rows.size(-1)});
  return rows.view(shape);
}

// What is left is empty or wrong, and ATen has the answer or the message.
bool is_usual_attention(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                        const at::Tensor& mask, bool is_causal, bool grouped) {
  const auto fits = [&](const at::Tensor& x) {
    if (x.dim() < (grouped ? 3 : 2) || x.numel() == 0 || x.dtype() != query.dtype()) return false;
    const auto [wanted, held] = std::pair(heads_in(query), heads_in(x));
    return x.device() == query.device() &&
           (grouped ? wanted % held == 0 : wanted == held || wanted == 1 || held == 1);
  };
  if (!query.is_floating_point() || !fits(query) || !fits(key) || !fits(value) ||
      key.size(-1) != query.size(-1) || key.size(-2) != value.size(-2)) {
    return false;
  }
  if (!grouped && heads_in(key) != heads_in(value) && std::min(heads_in(key), heads_in(value)) > 1)
    return false;
  return !mask.defined() ||
         (!is_causal && (mask.dtype() == at::kBool || mask.dtype() == at::kFloat ||
                         mask.dtype() == query.dtype()));
}

at::Tensor attention(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                     const std::optional<at::Tensor>& given_mask, double dropout, bool is_causal,
                     std::optional<double> scale, bool grouped) {
  constexpr double kHidden = -std::numeric_limits<double>::infinity();
  const at::Tensor mask = given_mask.value_or(at::Tensor());
  if (!is_usual_attention(query, key, value, mask, is_causal, grouped)) {
    return at::native::scaled_dot_product_attention(query, key, value, given_mask, dropout,
                                                    is_causal, scale, grouped);
  }
  at::Tensor scores = multiply_heads(query, key.mT(), unrounded_matmul) *
                      scale.value_or(1 / std::sqrt(query.size(-1)));
  if (is_causal) {
    const at::Tensor later =
        at::ones({query.size(-2), key.size(-2)}, query.options().dtype(at::kBool)).triu(1);
    scores = scores.masked_fill(later, kHidden);
  } else if (mask.defined()) {
    const at::Tensor each = mask.expand_as(scores);
    scores = mask.dtype() == at::kBool ? scores.masked_fill(~each, kHidden) : scores + each;
  }
  // Only the caller's mask can hide a whole row, whose weights are then 0.
  const at::Tensor weights = mask.defined() ? at::_safe_softmax(scores, -1) : scores.softmax(-1);
  return multiply_heads(at::dropout(weights, dropout, /*train=*/true).to(value.scalar_type()),
                        value, at::matmul);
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
