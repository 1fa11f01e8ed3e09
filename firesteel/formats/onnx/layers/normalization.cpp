#include <algorithm>

#include "firesteel/formats/onnx/layers/layer_parts.h"

namespace firesteel::detail::onnx {
namespace {

// The parameters of a norm may be float where its input is half.
Wire norm_input(const OpCall& call) {
  return runnable(cast(call.self(), call.promoted({"input", "weight", "running_mean"})));
}

Wire standardize(const Wire& input, const Ints& dims, double eps) {
  const Wire x = widen(input);
  const Wire centered = x - math::mean(x, {dims, true});
  const Wire variance = math::mean(centered * centered, {dims, true});
  return centered / math::sqrt(variance + eps);
}

Wire scale_channels(const OpCall& call, Wire x) {
  const auto per_channel = [&](std::string_view name) {
    return with_trailing_ones(call.tensor(name, x.dtype()), x.rank() - 2);
  };
  if (call.has("weight")) x = x * per_channel("weight");
  return call.has("bias") ? x + per_channel("bias") : x;
}

// ONNX's norms cannot do without these.
Wire or_filled(const Wire& given, const Wire& x, const Wire& shape, int value) {
  return given ? cast(given, x.dtype()) : full(shape, value, x.dtype());
}

Wire with_running_statistics(const OpCall& call, const Wire& x) {
  const Wire channels = shape_of(x, 1, 2);
  return op("BatchNormalization",
            {x, or_filled(call.tensor("weight"), x, channels, 1),
             or_filled(call.tensor("bias"), x, channels, 0), call.tensor("running_mean", x.dtype()),
             call.tensor("running_var", x.dtype())},
            {{"epsilon", call.real("eps")}});
}

Wire batch_norm(const OpCall& call) {
  const Wire x = norm_input(call);
  if (std::ranges::count(x.sizes(), 0) > 0) return call.self();
  if (!call.has("training") || !call.flag("training")) return with_running_statistics(call, x);
  return scale_channels(call, standardize(x, math::other_dims(x, 1), call.real("eps")));
}

Wire normalize_instances(const Wire& x, const Wire& weight, const Wire& bias, double eps) {
  const Wire channels = shape_of(x, 1, 2);
  return op("InstanceNormalization",
            {x, or_filled(weight, x, channels, 1), or_filled(bias, x, channels, 0)},
            {{"epsilon", eps}});
}

Wire instance_norm(const OpCall& call) {
  const Wire x = norm_input(call);
  if (!call.flag("use_input_stats")) return with_running_statistics(call, x);
  if (x.dtype() == c10::kDouble)
    return scale_channels(call, standardize(x, dims_from(x, 2), call.real("eps")));
  return normalize_instances(x, call.tensor("weight"), call.tensor("bias"), call.real("eps"));
}

// ONNX's GroupNormalization takes the square of the mean from the mean of the squares, which loses
// most digits where the mean is far from 0.
Wire group_norm(const OpCall& call) {
  const Wire x = norm_input(call);
  const Wire groups = call.tensor(call.has("group") ? "group" : "num_groups");
  Wire members = size_of(x, 1) / groups;
  for (const int64_t dim : dims_from(x, 2)) members = members * size_of(x, dim);
  const Wire rows = reshape(x, int_list({size_of(x, 0), groups, members}));
  const Wire normal = x.dtype() == c10::kDouble
                          ? standardize(rows, {2}, call.real("eps"))
                          : normalize_instances(rows, {}, {}, call.real("eps"));
  return scale_channels(call, reshape(normal, shape_of(x)));
}

Wire layer_norm(const OpCall& call) {
  return layer_norm_layer(norm_input(call), call.int_list("normalized_shape").size(0),
                          call.tensor("weight"), call.tensor("bias"), call.real("eps"));
}

Wire rms_norm(const OpCall& call) {
  const Wire x = norm_input(call);
  const Wire shape = call.int_list("normalized_shape");
  const double precision = call.self().dtype() == c10::kDouble
                               ? std::numeric_limits<double>::epsilon()
                               : std::numeric_limits<float>::epsilon();
  return op(
      "RMSNormalization", {x, or_filled(call.tensor("weight"), x, shape, 1)},
      {{"axis", -shape.size(0)}, {"epsilon", call.has("eps") ? call.real("eps") : precision}});
}

Wire weight_norm(const OpCall& call) {
  const Wire v = widen(call.self());
  Ints others = dims_from(v, 0);
  // Here -1 stands for no dim.
  if (call.integer("dim") != -1) std::erase(others, call.dim());
  return v * (call.tensor("g", v.dtype()) / math::sqrt(sum_over(v * v, others, true)));
}

Wire cosine_similarity(const OpCall& call) {
  const Wire a = math::operand(call, "x1");
  const Wire b = math::operand(call, "x2");
  const Ints dims = a.rank() + b.rank() == 0 ? Ints() : call.ints("dim");
  const auto unit = [&](const Wire& x) {
    return x / maximum(math::norm(x, {dims, true}, 2), call.real("eps"));
  };
  return sum_over(unit(expand(a, shape_of(b))) * unit(expand(b, shape_of(a))), dims);
}

Wire pairwise_distance(const OpCall& call) {
  const ScalarType dtype = call.promoted({"x1", "x2"});
  const Wire exact = cast(widen(call.tensor("x1", dtype)) - widen(call.tensor("x2", dtype)), dtype);
  const Wire gaps = cast(exact, math::wide(call.result_dtype())) + call.real("eps");
  const Ints last = gaps.rank() == 0 ? Ints() : Ints{-1};
  return math::norm(gaps, {last, call.flag("keepdim")}, call.real("p"));
}

Wire distances_of_rows(const OpCall& call) {
  const Wire x = widen(call.self());
  const Wire rows = iota(size_of(x, 0));
  const Wire pairs = op("NonZero", {less(unsqueeze(rows, {1}), rows)}).with_rank(2);
  const Wire gaps = take(x, 0, select(pairs, 0, 0)) - take(x, 0, select(pairs, 0, 1));
  return math::norm(gaps, {{1}}, call.real("p"));
}

}  // namespace

Wire layer_norm_layer(const Wire& x, int64_t dim_count, const Wire& weight, const Wire& bias,
                      double eps) {
  const Wire shape = shape_of(x, x.rank() - dim_count, x.rank());
  return op("LayerNormalization",
            {x, or_filled(weight, x, shape, 1), bias ? cast(bias, x.dtype()) : bias},
            {{"axis", -dim_count}, {"epsilon", eps}});
}

void add_normalization_rules(RuleTable& rules) {
  rules.add("batch_norm native_batch_norm _batch_norm_impl_index _batch_norm_no_update",
            batch_norm);
  rules.add("_native_batch_norm_legit _native_batch_norm_legit_no_training", batch_norm);
  rules.add("instance_norm", instance_norm);
  rules.add("group_norm native_group_norm", group_norm);
  rules.add("layer_norm native_layer_norm", layer_norm);
  rules.add("rms_norm _fused_rms_norm", rms_norm);
  rules.add("_weight_norm _weight_norm_interface", weight_norm);
  rules.add("cosine_similarity", cosine_similarity);
  rules.add("pairwise_distance", pairwise_distance);
  rules.add("pdist _pdist_forward", distances_of_rows);
}

}  // namespace firesteel::detail::onnx
