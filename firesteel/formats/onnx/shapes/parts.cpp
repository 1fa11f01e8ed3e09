// Taking parts of a tensor, joining parts, and replacing them.

#include "firesteel/formats/onnx/shapes/shape_rules.h"

namespace firesteel::detail::onnx {
namespace {

Wire bound_or(const OpCall& call, std::string_view name, int64_t otherwise) {
  return call.has(name) ? call.tensor(name) : integer(otherwise);
}

Wire sliced_as(const OpCall& call, const Wire& x, int64_t dim) {
  return slice(x, dim, bound_or(call, "start", 0), bound_or(call, "end", kToEnd),
               call.tensor("step"));
}

// Slice would cut a range that is too long, where PyTorch fails.
Wire narrowed(const OpCall& call) {
  const Wire size = size_of(call.self(), call.dim());
  const Wire given = call.tensor("start", at::kLong);
  const Wire start = given + size * cast(less(given, 0), at::kLong);
  const Wire end = start + call.tensor("length");
  const Wire fits = logical_and(greater_equal(start, 0), less_equal(end, size));
  return slice(call.self(), call.dim(), start,
               guarded(end, fits, "narrow needs a range that fits"));
}

Wires split_by(const OpCall& call, const Wire& sizes) {
  if (call.result_count() == 1 && sizes.contents().defined()) return {call.self()};
  return op_results("Split", {call.self(), sizes}, call.result_count(), {{"axis", call.dim()}});
}

std::string as_many_parts(const OpCall& call) {
  return detail::concat(call.name(), " must give ", call.result_count(),
                        " parts, as at the export");
}

// All parts have `step` elements, but for the last.
Wires split_evenly(const OpCall& call, const Wire& step) {
  Wires sizes(call.result_count() - 1, step);
  const Wire size = size_of(call.self(), call.dim());
  const Wire last = size - step * std::ssize(sizes);
  sizes.push_back(last);
  const Wire is_a_part = logical_and(greater_equal(last, minimum(size, 1)), less_equal(last, step));
  return split_by(call, guarded(int_list(sizes), is_a_part, as_many_parts(call)));
}

Wires split_as_asked(const OpCall& call) {
  if (call.has("split_sizes")) return split_by(call, call.int_list("split_sizes"));
  if (call.is_list("split_size")) return split_by(call, call.int_list("split_size"));
  return split_evenly(call, call.tensor("split_size"));
}

Wires chunked(const OpCall& call) {
  const Wire count = call.tensor("chunks");
  return split_evenly(call, (size_of(call.self(), call.dim()) + (count - 1)) / count);
}

Wires in_sections(const OpCall& call) {
  const int64_t count = call.integer("sections");
  const Wire size = size_of(call.self(), call.dim());
  return split_by(call, (size + (integer(count - 1) - iota(count))) / count);
}

Wires cut_at_indices(const OpCall& call) {
  Wires ends = call.tensors("indices");
  ends.push_back(integer(kToEnd));
  Wires parts;
  for (size_t i = 0; i < ends.size(); ++i)
    parts.push_back(slice(call.self(), call.dim(), i == 0 ? integer(0) : ends[i - 1], ends[i]));
  return parts;
}

Wires unbound(const OpCall& call) {
  const auto count = static_cast<int64_t>(call.result_count());
  const Wire has_count = equal(size_of(call.self(), call.dim()), count);
  const Wire x = guarded(call.self(), has_count, as_many_parts(call));
  Wires parts;
  for (int64_t i = 0; i < count; ++i) parts.push_back(select(x, call.dim(), i));
  return parts;
}

Wires promoted_parts(const OpCall& call) {
  Wires parts = call.tensors("tensors");
  for (Wire& part : parts) part = cast(part, call.result_dtype());
  return parts;
}

// PyTorch lets an empty vector stand for no tensor, whatever the others' shapes.
Wire joined(const OpCall& call) {
  Wires parts = promoted_parts(call);
  std::erase_if(parts, [&](const Wire& part) { return part.rank() != call.result_rank(); });
  return parts[0].sizes() == Ints{0} && call.result_sizes() == Ints{0}
             ? parts[0]
             : concat(parts, call.integer("dim"));
}

Wire stacked(const OpCall& call) {
  Wires parts = promoted_parts(call);
  for (Wire& part : parts) part = unsqueeze(part, {call.integer("dim")});
  return concat(parts, call.integer("dim"));
}

// `added` has the dims that a part gets, by its rank.
Wire stacked_along(const OpCall& call, int64_t dim, const std::vector<Ints>& added) {
  Wires parts = promoted_parts(call);
  for (Wire& part : parts) {
    if (part.rank() < std::ssize(added)) part = unsqueeze(part, added[part.rank()]);
  }
  return concat(parts, std::min(dim, parts[0].rank() - 1));
}

// `src` has one row along `dim` for each of `indices`.
Wire with_rows(const Wire& x, int64_t dim, const Wire& indices, const Wire& src) {
  Ints column(x.rank(), 1);
  column[dim] = -1;
  const Wire spread = expand(reshape(indices, integers(column)), shape_of(src));
  return op("ScatterElements", {x, spread, src}, {{"axis", dim}});
}

Wire with_slice(const OpCall& call) {
  const Wire x = call.self();
  const Wire src = call.tensor("src", x.dtype());
  const int64_t dim = call.dim();
  if (!call.is_fixed("step") || call.integer("step") != 1)
    return with_rows(x, dim, sliced_as(call, iota(size_of(x, dim)), 0), src);
  const Wire before = slice(x, dim, 0, bound_or(call, "start", 0));
  const Wire after = slice(x, dim, size_of(before, dim) + size_of(src, dim), kToEnd);
  Wires parts = {src};
  if (before.size(dim) != 0) parts.insert(parts.begin(), before);
  if (after.size(dim) != 0) parts.push_back(after);
  return concat(parts, dim);
}

}  // namespace

void add_part_rules(RuleTable& rules) {
  using Call = const OpCall&;
  rules.add("slice.Tensor slice_copy.Tensor",
            [](Call call) { return sliced_as(call, call.self(), call.dim()); });
  rules.add("select.int select_copy.int",
            [](Call call) { return select(call.self(), call.dim(), call.tensor("index")); });
  rules.add("narrow narrow_copy", narrowed);
  rules.add(
      "split.Tensor split.sizes split_copy unsafe_split split_with_sizes "
      "split_with_sizes_copy unsafe_split_with_sizes",
      split_as_asked);
  rules.add("chunk unsafe_chunk", chunked);
  rules.add("tensor_split.sections", in_sections);
  rules.add("tensor_split.indices", cut_at_indices);
  rules.add("unbind.int unbind_copy.int", unbound);

  rules.add("cat concat concatenate", joined);
  rules.add("stack", stacked);
  rules.add("hstack", [](Call call) { return stacked_along(call, 1, {{0}}); });
  rules.add("vstack row_stack", [](Call call) { return stacked_along(call, 0, {{0, 1}, {0}}); });
  rules.add("column_stack", [](Call call) { return stacked_along(call, 1, {{0, 1}, {1}}); });
  rules.add("dstack", [](Call call) { return stacked_along(call, 2, {{0, 1, 2}, {0, 2}, {2}}); });

  rules.add("slice_scatter", with_slice);
  rules.add("select_scatter", [](Call call) {
    const Wire row = unsqueeze(call.tensor("src", call.result_dtype()), {call.dim()});
    return with_rows(call.self(), call.dim(), call.tensor("index"), row);
  });
}

}  // namespace firesteel::detail::onnx
