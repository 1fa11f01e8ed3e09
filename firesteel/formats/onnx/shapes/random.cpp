// Random numbers. They come from the runtime's generator, so only their distribution is PyTorch's.

#include <numbers>

#include "firesteel/formats/onnx/shapes/shape_rules.h"

namespace firesteel::detail::onnx {
namespace {

Wire uniform_draws(const OpCall& call) { return random_fractions(shape_to_make(call)); }
Wire exponential_draws(const Wire& shape) { return -op("Log", {1 - random_fractions(shape)}); }

// With 48 bits, so that large ranges of integers have no gaps.
Wire fine_draws(const Wire& shape) {
  return cast(random_fractions(shape), at::kDouble) * 0x1p-24 +
         cast(random_fractions(shape), at::kDouble);
}

Wire scaled_draws(const Wire& draws, const Wire& scale, const Wire& start) {
  return cast(draws, scale.dtype()) * scale + start;
}

// By the transform of Box and Muller.
Wire standard_normal_draws(const Wire& shape) {
  return op("Sqrt", {exponential_draws(shape) * 2}) *
         op("Cos", {random_fractions(shape) * (2 * std::numbers::pi)});
}

ScalarType dtype_to_draw(const OpCall& call) {
  return call.result_dtype() == at::kDouble ? at::kDouble : at::kFloat;
}

Wire normal_draws(const OpCall& call) {
  const ScalarType dtype = dtype_to_draw(call);
  const Wire mean = call.tensor("mean", dtype);
  const Wire deviation = call.tensor("std", dtype);
  const bool has_shape = call.has("size") || call.has("self");
  const Wire shape = has_shape ? shape_to_make(call) : shape_of(op("Add", {mean, deviation}));
  return scaled_draws(standard_normal_draws(shape), deviation, mean);
}

Wire integer_draws(const OpCall& call) {
  const Wire low = call.has("low") ? call.tensor("low") : integer(0);
  const Wire span = cast(call.tensor("high", at::kLong) - low, at::kDouble);
  return cast(fine_draws(shape_to_make(call)) * span, at::kLong) + low;
}

Wire indices_of_largest(const Wire& x, const Wire& count) {
  return op_results("TopK", {x, int_list({count})}, 2)[1];
}

Wire category_draws(const OpCall& call) {
  const Wire weights = call.tensor("self", at::kDouble);
  const Wire count = call.tensor("num_samples");
  if (!call.flag("replacement")) {
    const Wire waits = cast(exponential_draws(shape_of(weights)), at::kDouble);
    return indices_of_largest(weights / (waits + 1e-30), count);
  }
  const Wire ends = op("CumSum", {weights, integer(-1)});
  const Wire points =
      fine_draws(int_list({shape_of(weights, 0, -1), count})) * slice(ends, -1, -1, kToEnd);
  const Wire passed = less_equal(unsqueeze(ends, {-2}), unsqueeze(points, {-1}));
  return op("ReduceSum", {cast(passed, at::kLong), integers({-1})}, {{"keepdims", 0}});
}

}  // namespace

void add_random_rules(RuleTable& rules) {
  using Call = const OpCall&;
  rules.add("rand rand_like", uniform_draws);
  rules.add("uniform", [](Call call) {
    const Wire low = call.tensor("from", dtype_to_draw(call));
    return scaled_draws(uniform_draws(call), call.tensor("to", low.dtype()) - low, low);
  });
  rules.add("randn randn_like",
            [](Call call) { return standard_normal_draws(shape_to_make(call)); });
  rules.add("normal normal_functional", normal_draws);
  rules.add("randint randint_like", integer_draws);
  rules.add("bernoulli", [](Call call) {
    return less(uniform_draws(call), call.tensor(call.has("p") ? "p" : "self", at::kFloat));
  });
  rules.add("exponential", [](Call call) {
    return exponential_draws(shape_to_make(call)) / call.tensor("lambd", at::kFloat);
  });
  rules.add("randperm", [](Call call) {
    const Wire count = call.tensor("n");
    return indices_of_largest(fine_draws(int_list({count})), count);
  });
  rules.add("multinomial", category_draws);
}

}  // namespace firesteel::detail::onnx
