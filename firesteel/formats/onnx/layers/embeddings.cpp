#include <array>

#include "firesteel/formats/onnx/layers/layer_parts.h"
#include "firesteel/formats/onnx/math/scattering.h"

namespace firesteel::detail::onnx {
namespace {

// How often each of 0 to `count` - 1 is in `values`.
Wire occurrences(const Wire& values, const Wire& count) {
  return math::scatter_slices(full(int_list({count}), 0, c10::kLong), 0, values, integer(1),
                              {"sum"});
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
  Wire rows = widen(take(table, 0, indices));
  if (call.has("per_sample_weights"))
    rows = rows * unsqueeze(flatten(call.tensor("per_sample_weights", rows.dtype())), {1});
  const Wire zeros = full(int_list({count + 1, size_of(table, 1)}), 0, rows.dtype());
  const std::array reductions{"sum", "mean", "amax"};
  return slice(
      math::scatter_slices(zeros, 0, bags, rows, {reductions.at(call.integer("mode")), false}), 0,
      0, count);
}

Wire shorten_rows(const OpCall& call) {
  const Wire indices = call.tensor("indices", c10::kLong);
  const Wire rows = widen(take(call.self(), 0, indices));
  const Wire lengths = math::norm(rows, {{-1}, true}, call.real("norm_type"));
  const Wire most = call.tensor("max_norm", rows.dtype());
  const Wire scales = where(greater(lengths, most), most / (lengths + 1e-7), 1);
  return math::scatter_slices(call.self(), 0, indices, rows * scales);
}

}  // namespace

void add_embedding_rules(RuleTable& rules) {
  rules.add("embedding",
            [](const OpCall& call) { return take(call.self(), 0, call.tensor("indices")); });
  rules.add("embedding_bag _embedding_bag _embedding_bag_forward_only", embedding_bag);
  rules.add("embedding_renorm", shorten_rows);
}

}  // namespace firesteel::detail::onnx
