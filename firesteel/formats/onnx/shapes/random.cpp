// Random numbers. They come from the runtime's generator, so only their distribution is PyTorch's.

#include "firesteel/formats/onnx/shapes/shape_rules.h"

namespace firesteel::detail::onnx {
namespace {

ScalarType dtype_to_draw(const OpCall& call) {
  return call.result_dtype() == at::kDouble ? at::kDouble : at::kFloat;
}

Wire uniform_draws(const Wire& shape, ScalarType dtype) {
  return op("RandomUniformLike", {full(shape, 0, dtype)});
}

Wire uniform_draws(const OpCall& call) {
  return uniform_draws(shape_to_make(call), dtype_to_draw(call));
}

Wire exponential_draws(const Wire& uniform) { return -op("Log", {1 - uniform}); }

Wire normal_draws(const OpCall& call) {
  const ScalarType dtype = dtype_to_draw(call);
  const Wire mean = call.has("mean") ? call.tensor("mean", dtype) : constant(0, dtype);
  const Wire deviation = call.has("std") ? call.tensor("std", dtype) : constant(1, dtype);
  const bool has_shape = call.has("size") || call.has("self");
  const Wire shape = has_shape ? shape_to_make(call) : shape_of(op("Add", {mean, deviation}));
  return op("RandomNormalLike", {full(shape, 0, dtype)}) * deviation + mean;
}

Wire integer_draws(const OpCall& call) {
  const Wire low = call.has("low") ? call.tensor("low") : integer(0);
  const Wire span = cast(call.tensor("high", at::kLong) - low, at::kDouble);
  return cast(uniform_draws(shape_to_make(call), at::kDouble) * span, at::kLong) + low;
}

Wire indices_of_largest(const Wire& x, const Wire& count) {
  return op_results("TopK", {x, int_list({count})}, 2)[1];
}

Wire category_draws(const OpCall& call) {
  const Wire weights = call.tensor("self", at::kFloat);
  if (!call.flag("replacement")) {
    const Wire waits = exponential_draws(uniform_draws(shape_of(weights), at::kFloat));
    return indices_of_largest(weights / maximum(waits, 1e-30), call.tensor("num_samples"));
  }
  const Wire rows = weights.rank() == 1 ? unsqueeze(weights, {0}) : weights;
  const Wire drawn = op("Multinomial", {op("Log", {rows})},
                        {{"dtype", at::kLong}, {"sample_size", call.integer("num_samples")}});
  return weights.rank() == 1 ? squeeze(drawn, {0}) : drawn;
}

}  // namespace

void add_random_rules(RuleTable& rules) {
  using Call = const OpCall&;
  rules.add("rand rand_like", [](Call call) { return uniform_draws(call); });
  rules.add("uniform", [](Call call) {
    const Wire low = call.tensor("from", dtype_to_draw(call));
    return uniform_draws(call) * (call.tensor("to", low.dtype()) - low) + low;
  });
  rules.add("randn randn_like normal normal_functional", normal_draws);
  rules.add("randint randint_like", integer_draws);
  rules.add("bernoulli", [](Call call) {
    return less(uniform_draws(call),
                call.tensor(call.has("p") ? "p" : "self", dtype_to_draw(call)));
  });
  rules.add("exponential", [](Call call) {
    return exponential_draws(uniform_draws(call)) / call.tensor("lambd", dtype_to_draw(call));
  });
  rules.add("randperm", [](Call call) {
    const Wire count = call.tensor("n");
    return indices_of_largest(uniform_draws(int_list({count}), at::kDouble), count);
  });
  rules.add("multinomial", category_draws);
}

}  // namespace firesteel::detail::onnx
