#include <cmath>

#include "firesteel/formats/onnx/layers/layer_parts.h"

namespace firesteel::detail::onnx {
namespace {

// As `scaled_dot_product_attention`. All but the first three may be no wire.
struct AttentionInputs {
  Wire query;
  Wire key;
  Wire value;
  Wire mask;
  Wire scale;    // A double.
  Wire dropout;  // Likewise.
  bool is_causal = false;
  bool groups_heads = false;
};

// Gives each of the query's heads that of `x` which its group shares.
Wire for_each_head(const Wire& x, const Wire& query) {
  const Wire heads = size_of(query, -3);
  return take(x, -3, iota(heads) * size_of(x, -3) / heads);
}

Wire product_of(const Wire& a, const Wire& b) {
  return op("MatMul", {a, b}).with_rank(std::max(a.rank(), b.rank()));
}

Wire attention_weights(const AttentionInputs& in) {
  const Wire query = widen(in.query);
  const Wire key = widen(in.groups_heads ? for_each_head(in.key, query) : in.key);
  const Wire scale = in.scale ? in.scale : 1 / math::sqrt(cast(size_of(query, -1), c10::kDouble));
  Wire scores = product_of(query * cast(scale, query.dtype()), transpose(key, -2, -1));
  if (in.mask) {
    scores = in.mask.is_floating() ? scores + cast(in.mask, scores.dtype())
                                   : where(in.mask, scores, kMinusInfinity);
  }
  if (in.is_causal) {
    const Wire is_ahead = less(unsqueeze(iota(size_of(query, -2)), {1}), iota(size_of(key, -2)));
    scores = where(is_ahead, kMinusInfinity, scores);
  }
  const Wire weights = in.mask ? safe_softmax(scores, -1) : op("Softmax", {scores});
  return in.dropout ? dropout_layer(weights, in.dropout) : weights;
}

// ONNX's Attention has at most a batch and heads before the rows, and does not broadcast them.
bool fits_own_attention(const AttentionInputs& in) {
  const int64_t rank = in.query.rank();
  if (in.dropout || in.query.dtype() == c10::kDouble || rank > 4) return false;
  if (in.scale && !(in.scale.number() && in.scale.number()->toFloat() > 0)) return false;
  if (in.key.rank() != rank || in.value.rank() != rank) return false;
  for (int64_t dim = 0; dim < rank - 2; ++dim) {
    const int64_t size = in.key.size(dim);
    const bool is_shared = dim == rank - 3 && (in.groups_heads || size == 1);
    if (size != in.value.size(dim) || (size != in.query.size(dim) && !is_shared)) return false;
  }
  return true;
}

Wire own_mask(const AttentionInputs& in) {
  Wire mask = in.mask;
  if (mask.is_floating()) {
    // ONNX Runtime gives zeros for a row of the lowest number, and PyTorch the values' mean.
    const bool is_half = in.query.dtype() == c10::kHalf;
    const float lowest = is_half ? -65504 : std::numeric_limits<float>::lowest();
    mask = cast(mask, in.query.dtype());
    mask = where(equal(mask, lowest), is_half ? lowest + 32 : std::nextafter(lowest, 0.F), mask);
  }
  // Nor does it broadcast the rows and the columns.
  return expand(mask, int_list({size_of(in.query, -2), size_of(in.key, -2)}));
}

Wire attend(const AttentionInputs& in) {
  if (!fits_own_attention(in)) {
    const Wire value = in.groups_heads ? for_each_head(in.value, in.query) : in.value;
    return product_of(attention_weights(in), widen(value));
  }
  const Ints added = dim_range(0, 4 - in.query.rank());
  OnnxAttributes attributes{{"is_causal", in.is_causal}};
  if (in.scale) attributes.emplace_back("scale", in.scale.number().value_or(1).toDouble());
  const Wire result = op("Attention",
                         {unsqueeze(in.query, added), unsqueeze(in.key, added),
                          unsqueeze(in.value, added), in.mask ? own_mask(in) : Wire()},
                         attributes);
  return squeeze(result.with_rank(4), added);
}

Wire scaled_dot_product(const OpCall& call) {
  const Wire query = runnable(call.self());
  const bool drops = !call.is_fixed("dropout_p") || call.real("dropout_p") != 0;
  const Wire key = call.tensor("key", query.dtype());
  return attend({.query = query,
                 .key = key,
                 .value = call.tensor("value", query.dtype()),
                 .mask = call.tensor("attn_mask"),
                 .scale = call.tensor("scale", c10::kDouble),
                 .dropout = drops ? call.tensor("dropout_p", c10::kDouble) : Wire(),
                 .is_causal = call.flag("is_causal"),
                 // The CPU's kernel has no such argument, and always groups them.
                 .groups_heads = !call.has("enable_gqa") || call.flag("enable_gqa")});
}

// The fused layers below are what TorchScript calls for Python's modules in evaluation mode.
Wire named_linear(const OpCall& call, const Wire& x, std::string_view weight,
                  std::string_view bias) {
  return linear_layer(x, call.tensor(weight, x.dtype()), call.tensor(bias, x.dtype()));
}

// The output, and the weights of each head.
Wires multi_head_attention(const OpCall& call, const Wires& inputs, int64_t heads) {
  const int64_t width = call.integer("embed_dim");
  const auto project = [&](int64_t i) {
    const Wire& x = inputs[i];
    const auto part = [&](std::string_view name) {
      return slice(call.tensor(name, x.dtype()), 0, i * width, (i + 1) * width);
    };
    const Wire projected = linear_layer(x, part("qkv_weight"), part("qkv_bias"));
    return transpose(reshape(projected, int_list({shape_of(inputs[0], 0, 1), size_of(x, 1), heads,
                                                  width / heads})),
                     1, 2);
  };
  AttentionInputs in{.query = project(0), .key = project(1), .value = project(2)};
  if (call.has("mask")) {
    in.mask = logical_not(call.tensor("mask", c10::kBool));
    const bool hides_padding = call.has("mask_type") && call.integer("mask_type") == 1;
    if (hides_padding && in.mask.rank() == 2) in.mask = unsqueeze(in.mask, {1, 2});
  }
  const Wire joined = flatten(transpose(cast(attend(in), inputs[0].dtype()), 1, 2), 2);
  return {named_linear(call, joined, "proj_weight", "proj_bias"), attention_weights(in)};
}

Wires native_attention(const OpCall& call) {
  Wires inputs;
  for (const char* name : {"query", "key", "value"}) inputs.push_back(runnable(call.tensor(name)));
  Wires results = multi_head_attention(call, inputs, call.integer("num_head"));
  if (call.flag("average_attn_weights")) results[1] = math::mean(results[1], {{1}});
  if (!call.flag("need_weights")) results.pop_back();
  return results;
}

Wire encoder_layer(const OpCall& call) {
  const auto block = [&](const Wire& x, const std::string& number, const auto& branch) {
    const auto norm = [&](const Wire& y) {
      return layer_norm_layer(y, 1, call.tensor("norm_weight_" + number),
                              call.tensor("norm_bias_" + number), call.real("eps"));
    };
    return call.flag("norm_first") ? x + branch(norm(x)) : norm(x + branch(x));
  };
  const Wire attended = block(runnable(call.self()), "1", [&](const Wire& x) {
    return multi_head_attention(call, {x, x, x}, call.integer("num_heads"))[0];
  });
  return block(attended, "2", [&](const Wire& x) {
    const Wire wide = runnable_without_double(named_linear(call, x, "ffn_weight_1", "ffn_bias_1"));
    const Wire active = cast(op(call.flag("use_gelu") ? "Gelu" : "Relu", {wide}), x.dtype());
    return named_linear(call, active, "ffn_weight_2", "ffn_bias_2");
  });
}

}  // namespace

void add_attention_rules(RuleTable& rules) {
  rules.add("scaled_dot_product_attention _scaled_dot_product_flash_attention_for_cpu",
            scaled_dot_product);
  rules.add("_native_multi_head_attention", native_attention);
  rules.add("_transformer_encoder_layer_fwd", encoder_layer);
}

}  // namespace firesteel::detail::onnx
