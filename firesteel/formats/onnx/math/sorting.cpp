// Sorting, and what needs sorted values: medians, searches and distinct values.

#include "firesteel/formats/onnx/math/families.h"
#include "firesteel/formats/onnx/math/functions.h"
#include "firesteel/formats/onnx/math/reducing.h"

namespace firesteel::detail::onnx::math {
namespace {

// The values and their indices. Equal values keep their order, and NaN is the largest.
Wires top(const Wire& x, int64_t dim, const Wire& count, bool largest) {
  if (x.rank() == 0) return {x, integer(0)};
  return op_results("TopK", {widen(x), int_list({count})}, 2,
                    {{"axis", x.axis(dim)}, {"largest", largest}});
}

Wires sorted(const Wire& x, int64_t dim, bool descending = false) {
  Wires results = top(x, dim, size_of(x, dim), descending);
  for (Wire& result : results) result = result.with_sizes(x.sizes());
  return results;
}

Wires sort(const OpCall& call) { return sorted(call.self(), call.dim(), call.flag("descending")); }

// The value that is at `place` after sorting, and its index.
Wires ranked_at(const Wire& x, int64_t dim, const Wire& place, bool keeps) {
  Wires results = top(x, dim, place + 1, false);
  if (x.rank() == 0) return results;
  for (Wire& result : results) result = take(result, dim, keeps ? integers({-1}) : integer(-1));
  return results;
}

Wires median(const Wire& x, int64_t dim, bool keeps) {
  Wires middle = ranked_at(x, dim, (size_of(x, dim) - 1) / 2, keeps);
  if (!x.is_floating() || x.rank() == 0) return middle;
  const Wire has_nan = any(is_nan(x), {{dim}, keeps});
  return {where(has_nan, kNan, middle[0]),
          where(has_nan, arg_extreme(is_nan(x), dim, keeps, true), middle[1])};
}

// By bisection, how many items of the last dim of `sequence` come before each of `values`.
Wire count_before(const Wire& sequence, const Wire& values,
                  const std::function<Wire(const Wire& item)>& comes_before) {
  const Wire size = size_of(sequence, -1);
  const Wire none = full(shape_of(values), 0, at::kLong).with_sizes(values.sizes());
  return for_each_stride(size, none, [&](const Wire& count, const Wire& stride) {
    const Wire more = minimum(count + stride, size);
    const Wire item = sequence.rank() == 1
                          ? take(sequence, 0, more - 1)
                          : op("GatherElements", {sequence, more - 1}, {{"axis", -1}});
    return where(comes_before(item), more, count);
  });
}

// The negations put NaN behind all items.
Wire search_sorted(const OpCall& call) {
  const OpCall::Name name = call.has("boundaries") ? "boundaries" : "sorted_sequence";
  const ScalarType dtype = call.promoted({"self", name});
  const Wire values = widen(call.tensor("self", dtype));
  Wire sequence = widen(call.tensor(name, dtype));
  if (call.has("sorter"))
    sequence = op("GatherElements", {sequence, call.tensor("sorter")}, {{"axis", -1}});
  const bool is_right = call.flag("right") || (call.has("side") && call.text("side") == "right");
  return count_before(sequence, values, [&](const Wire& item) {
    return logical_not(is_right ? greater(item, values) : greater_equal(item, values));
  });
}

Wire is_in(const OpCall& call) {
  const OpCall::Name sought = call.has("element") ? "element" : "elements";
  const OpCall::Name among = call.has("test_element") ? "test_element" : "test_elements";
  const ScalarType dtype = call.promoted({sought, among});
  const Wire x = widen(call.tensor(sought, dtype));
  const Wire items = sorted(flatten(call.tensor(among, dtype)), 0)[0];
  const Wire below = count_before(items, x, [&](const Wire& item) { return less(item, x); });
  const Wire up_to = count_before(items, x, [&](const Wire& item) { return less_equal(item, x); });
  return call.flag("invert") ? equal(below, up_to) : less(below, up_to);
}

// `results` are the distinct values, the inverse and the counts. Along a dim, LibTorch gives them
// all.
Wires only_as_asked(const OpCall& call, Wires results) {
  if (call.has("dim")) return results;
  const Wire none = integers({});
  results[1] = call.flag("return_inverse") ? reshape(results[1], shape_of(call.self())) : none;
  if (call.has("return_counts") && !call.flag("return_counts")) results[2] = none;
  return results;
}

Wires unique(const OpCall& call) {
  Wire x = call.self().is_floating() ? widen(call.self()) : cast(call.self(), at::kLong);
  if (x.is_floating()) {
    x = guarded(x, logical_not(any(is_nan(x), all_dims(x))),
                "unique: ONNX's Unique does not take NaN");
  }
  const Wires found = call.has("dim") ? op_results("Unique", {x}, 4, {{"axis", call.dim()}})
                                      : op_results("Unique", {flatten(x)}, 4);
  return only_as_asked(call, {found[0], found[2], found[3]});
}

Wires unique_consecutive(const OpCall& call) {
  const Wire x = call.has("dim") ? call.self() : flatten(call.self());
  const int64_t dim = call.has("dim") ? call.dim() : 0;
  const Wire places = iota(size_of(x, dim));
  const Wire before = take(x, dim, places - 1);
  const Wire is_new = logical_or(
      equal(places, 0), any(logical_not(equal(widen(x), widen(before))), {other_dims(x, dim)}));
  const Wire starts = op("Compress", {places, is_new}, {{"axis", 0}}).with_rank(1);
  const Wire ends = slice(concat({starts, shape_of(places)}, 0), 0, 1, kToEnd);
  const Wire runs = op("CumSum", {cast(is_new, at::kLong), integer(0)}) - 1;
  return only_as_asked(call, {take(x, dim, starts), runs, ends - starts});
}

}  // namespace

void add_sorting_rules(RuleTable& rules) {
  using Call = const OpCall&;
  rules.add("sort", sort);
  rules.add("argsort", [](Call call) { return sort(call)[1]; });
  rules.add("msort", [](Call call) { return sorted(call.self(), 0)[0]; });
  rules.add("topk", [](Call call) {
    return top(call.self(), call.dim(), call.tensor("k"), call.flag("largest"));
  });
  rules.add("kthvalue", [](Call call) {
    return ranked_at(call.self(), call.dim(), call.tensor("k") - 1, call.flag("keepdim"));
  });
  rules.add("median.default", [](Call call) { return median(flatten(call.self()), 0, false)[0]; });
  rules.add("median.dim",
            [](Call call) { return median(call.self(), call.dim(), call.flag("keepdim")); });
  rules.add("searchsorted bucketize", search_sorted);
  rules.add("isin", is_in);
  rules.add("_unique _unique2 unique_dim", unique);
  rules.add("unique_consecutive", unique_consecutive);
}

}  // namespace firesteel::detail::onnx::math
