// Tensors that are made from numbers.

#include <algorithm>
#include <cmath>

#include "firesteel/formats/onnx/shapes/shape_rules.h"

namespace firesteel::detail::onnx {
namespace {

Wire filled(const OpCall& call, const WireOrNumber& value) {
  return full(shape_to_make(call), value, call.result_dtype());
}

bool is_whole(const Wire& x) {
  const std::optional<c10::Scalar> number = x.number();
  return !x.is_floating() || (number && std::trunc(number->toDouble()) == number->toDouble());
}

Wire stepped_range(const OpCall& call) {
  Wires limits = {call.has("start") ? call.tensor("start") : integer(0), call.tensor("end"),
                  call.has("step") ? call.tensor("step") : integer(1)};
  const bool counts = std::ranges::all_of(limits, is_whole);
  if (!counts && !isFloatingType(call.result_dtype()))
    refuse("it makes integers from a start, an end or a step that may not be whole");
  for (Wire& limit : limits) limit = cast(limit, counts ? at::kLong : at::kDouble);
  if (counts) return op_results("Range", limits, 1)[0];
  const Wire count = op("Ceil", {(limits[1] - limits[0]) / limits[2]});
  return cast(iota(count), at::kDouble) * limits[2] + limits[0];
}

// Each half counts from its own end, so that both ends are exact.
Wire evenly_spaced(const OpCall& call, ScalarType dtype_of_ends) {
  const Wire start = cast(call.tensor("start", dtype_of_ends), at::kDouble);
  const Wire end = cast(call.tensor("end", dtype_of_ends), at::kDouble);
  const Wire steps = call.tensor("steps");
  const Wire last = cast(steps - 1, at::kDouble);
  const Wire step = (end - start) / maximum(last, 1);
  const Wire index = cast(iota(steps), at::kDouble);
  return where(less(iota(steps), maximum(steps / 2, 1)), index * step + start,
               end - (last - index) * step);
}

}  // namespace

Wire shape_to_make(const OpCall& call) {
  return call.has("size") ? call.int_list("size") : shape_of(call.self());
}

void add_factory_rules(RuleTable& rules) {
  using Call = const OpCall&;
  rules.add(
      "zeros zeros_like new_zeros zero empty empty_like new_empty empty_strided "
      "new_empty_strided empty_permuted",
      [](Call call) { return filled(call, 0); });
  rules.add("ones ones_like new_ones", [](Call call) { return filled(call, 1); });
  rules.add("full full_like new_full",
            [](Call call) { return filled(call, call.tensor("fill_value")); });
  rules.add("fill", [](Call call) { return filled(call, call.tensor("value")); });
  rules.add("scalar_tensor", [](Call call) { return call.self(); });
  rules.add("eye", [](Call call) {
    const Wire columns = call.tensor(call.has("m") ? "m" : "n");
    return equal(unsqueeze(iota(call.tensor("n")), {1}), iota(columns));
  });
  rules.add("arange", stepped_range);
  rules.add("linspace", [](Call call) { return evenly_spaced(call, call.result_dtype()); });
  rules.add("logspace", [](Call call) {
    const ScalarType ends = isFloatingType(call.result_dtype()) ? at::kDouble : call.result_dtype();
    return op("Pow", {call.tensor("base", at::kDouble), evenly_spaced(call, ends)});
  });
}

}  // namespace firesteel::detail::onnx
