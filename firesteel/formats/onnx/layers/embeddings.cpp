#include "firesteel/formats/onnx/layers/layer_parts.h"

namespace firesteel::detail::onnx {
namespace {

enum class BagMode : uint8_t { sum, mean, max };

// Row `i` of `rows` goes into row `targets[i]` of `into`.
Wire scatter_rows(const Wire& into, const Wire& targets, const Wire& rows, const char* reduction) {
  const Wire places = expand(with_trailing_ones(targets, rows.rank() - 1), shape_of(rows));
  return op("ScatterElements", {into, places, rows}, {{"reduction", reduction}});
}

// How often each of 0 to `count` - 1 is in `values`.
Wire occurrences(const Wire& values, const Wire& count) {
  return scatter_rows(full(int_list({count}), 0, c10::kLong), values,
                      full(shape_of(values), 1, c10::kLong), "add");
}

Wire embedding_bag(const OpCall& call) {
  const Wire table = call.self();
  const Wire indices = flatten(call.tensor("indices", c10::kLong));
  const Wire offsets = call.tensor("offsets", c10::kLong);
  const Wire count = size_of(offsets, 0) - (call.flag("include_last_offset") ? 1 : 0);
  const Wire starts = occurrences(offsets, size_of(indices, 0) + 1);
  Wire bags = slice(op("CumSum", {starts, integer(0)}).with_rank(1), 0, 0, -1) - 1;
  // One more bag takes what belongs to none.
  if (call.has("padding_idx")) {
    Wire padding = call.tensor("padding_idx");
    if (call.name() == "embedding_bag") padding = modulo(padding, size_of(table, 0));
    bags = where(equal(indices, padding), count, bags);
  }
  Wire rows = without_halves(take(table, 0, indices));
  if (call.has("per_sample_weights"))
    rows = rows * unsqueeze(flatten(call.tensor("per_sample_weights", rows.dtype())), {1});
  const auto mode = static_cast<BagMode>(call.integer("mode"));
  const bool is_max = mode == BagMode::max;
  const Wire empty =
      full(int_list({count + 1, size_of(table, 1)}), is_max ? kMinusInfinity : 0, rows.dtype());
  Wire result = scatter_rows(empty, bags, rows, is_max ? "max" : "add");
  const Wire sizes = unsqueeze(occurrences(bags, count + 1), {1});
  if (mode == BagMode::mean) result = result / cast(maximum(sizes, 1), rows.dtype());
  if (is_max) result = where(greater(sizes, 0), result, 0);
  return slice(result, 0, 0, count);
}

Wire one_hot(const OpCall& call) {
  const Wire x = call.self();
  Wire count = call.tensor("num_classes");
  if (count.number() && count.number()->equal(-1))
    count = reduce_over("ReduceMax", x, dims_from(x, 0)) + 1;
  return equal(unsqueeze(x, {-1}), iota(count));
}

}  // namespace

void add_embedding_rules(RuleTable& rules) {
  rules.add("embedding",
            [](const OpCall& call) { return take(call.self(), 0, call.tensor("indices")); });
  rules.add("embedding_bag _embedding_bag _embedding_bag_forward_only", embedding_bag);
  rules.add("one_hot", one_hot);
}

}  // namespace firesteel::detail::onnx
