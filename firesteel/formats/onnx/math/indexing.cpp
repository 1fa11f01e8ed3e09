// Reads and writes at indices and masks.

#include <algorithm>

#include "firesteel/formats/onnx/math/families.h"
#include "firesteel/formats/onnx/math/functions.h"
#include "firesteel/formats/onnx/math/reducing.h"
#include "firesteel/formats/onnx/math/scattering.h"

namespace firesteel::detail::onnx::math {
namespace {

// PyTorch indexes a tensor of rank 0 as it does one of size 1.
Wire with_a_dim(const Wire& x) { return x.rank() == 0 ? unsqueeze(x, {0}) : x; }

Wire with_result_rank(const OpCall& call, const Wire& x) {
  return call.result_rank() == 0 ? reshape(x, integers({})) : x;
}

// One row for each dim, and one column for each element that is not zero.
Wire nonzero(const Wire& x) {
  const Wire mask = with_a_dim(cast(x, at::kBool));
  return op("NonZero", {mask}).with_sizes({mask.rank(), kDynamic});
}

Wires nonzero_by_dim(const Wire& x) {
  const Wire places = nonzero(x);
  Wires rows;
  for (int64_t dim = 0; dim < places.size(0); ++dim) rows.push_back(select(places, 0, dim));
  return rows;
}

// Counts negative indices from the front, and fails the run for those out of range.
Wire checked(const Wire& index, const Wire& size) { return take(iota(size), 0, index); }

bool is_mask(const Wire& index) { return index.dtype() == at::kBool || index.dtype() == at::kByte; }

// A list of indices, as one index into a tensor whose indexed dims are joined.
struct JoinedIndex {
  Ints order;      // Brings the indexed dims together.
  int64_t dim;     // Where the first of them then is.
  Wire permuted;   // The tensor in that order.
  Wire flattened;  // And with them joined.
  Wire index;
};

JoinedIndex join_indices(const Wire& x, const Wires& given) {
  Ints dims;
  Wires indices;
  int64_t next = 0;
  for (const Wire& item : given) {
    if (!item) {
      ++next;
      continue;
    }
    if (is_mask(item) && item.rank() == 0) refuse("a mask of rank 0 has no rule");
    for (const Wire& index : is_mask(item) ? nonzero_by_dim(item) : Wires{item}) {
      dims.push_back(next++);
      indices.push_back(cast(index, at::kLong));
    }
  }
  if (dims.empty()) refuse("it has no index");
  Wire index = dims.size() == 1 ? indices[0] : checked(indices[0], size_of(x, dims[0]));
  for (size_t i = 1; i < dims.size(); ++i)
    index = index * size_of(x, dims[i]) + checked(indices[i], size_of(x, dims[i]));

  // As in NumPy, indexed dims that are apart come first in the result.
  const int64_t count = std::ssize(dims);
  const bool are_adjacent = dims.back() - dims[0] + 1 == count;
  const int64_t dim = are_adjacent ? dims[0] : 0;
  Ints order = all_dims(x).dims;
  for (const int64_t indexed : dims) std::erase(order, indexed);
  order.insert(order.begin() + dim, dims.begin(), dims.end());
  const Wire permuted = permute(x, order);
  return {order, dim, permuted, flatten(permuted, dim, dim + count - 1), index};
}

Wire index_put(const OpCall& call) {
  const Wire x = call.self();
  const Wires indices = call.tensors("indices");
  const bool adds = call.flag("accumulate");
  Wire values = call.tensor("values", x.dtype());
  while (values.rank() > 0 && values.size(0) == 1) values = squeeze(values, {0});

  const Wire& last = indices.back();
  const int64_t gaps = std::ranges::count_if(indices, std::logical_not());
  if (!adds && values.rank() == 0 && last && is_mask(last) && gaps + 1 == std::ssize(indices)) {
    return where(with_trailing_ones(cast(last, at::kBool), x.rank() - gaps - last.rank()), values,
                 x);
  }
  const auto [order, dim, permuted, flattened, index] = join_indices(x, indices);
  const Wire written = scatter_slices(flattened, dim, index, values, {adds ? "sum" : ""});
  Ints back(order.size());
  for (int64_t i = 0; i < std::ssize(order); ++i) back[order[i]] = i;
  return permute(flattened.rank() == x.rank() ? written : reshape(written, shape_of(permuted)),
                 back);
}

Wire gather(const Wire& x, int64_t dim, const Wire& index) {
  return op("GatherElements", {with_a_dim(x), with_a_dim(index)}, {{"axis", dim}});
}

// An index with no elements may have any rank.
bool is_empty(const Wire& index) { return std::ranges::count(index.sizes(), 0) > 0; }

Wire take_along_dim(const OpCall& call) {
  const Wire x = call.self();
  const Wire index = call.tensor("indices");
  if (!call.has("dim")) return take(flatten(x), 0, flatten(index));
  const auto other_sizes = [dim = call.dim()](const Wire& y) {
    return int_list({shape_of(y, 0, dim), 1, shape_of(y, dim + 1, y.rank())});
  };
  return gather(expand(x, other_sizes(index)), call.dim(), expand(index, other_sizes(x)));
}

Scattering scattering_of(const OpCall& call) {
  std::string reduction = call.has("reduce") ? call.text("reduce") : "";
  if (reduction == "add" || call.name().ends_with("_add")) reduction = "sum";
  if (reduction == "multiply") reduction = "prod";
  return {reduction, !call.has("include_self") || call.flag("include_self")};
}

Wire scatter_elements(const OpCall& call) {
  const Wire x = with_a_dim(call.self());
  const Wire index = with_a_dim(call.tensor("index"));
  if (is_empty(index)) return call.self();
  // `src` may be larger than the index.
  const Wire updates = call.has("value")
                           ? full(shape_of(index), call.tensor("value"), x.dtype())
                           : op("Slice", {with_a_dim(call.tensor("src")),
                                          integers(Ints(index.rank(), 0)), shape_of(index)});
  return with_result_rank(call, scatter(x, call.dim(), index, updates, scattering_of(call)));
}

// index_add, index_copy, index_fill and index_reduce.
Wire write_slices(const OpCall& call) {
  Wire updates = call.tensor(call.has("value") ? "value" : "source");
  if (call.has("alpha")) updates = widen(updates) * operand(call, "alpha");
  const Wire index = with_a_dim(call.tensor("index"));
  return with_result_rank(call, scatter_slices(with_a_dim(call.self()), call.dim(), index, updates,
                                               scattering_of(call)));
}

// `self` and `mask`, broadcast against each other.
std::pair<Wire, Wire> with_mask(const OpCall& call) {
  const Wire x = call.self();
  const Wire mask = call.tensor("mask", at::kBool);
  return {expand(x, shape_of(mask)), expand(mask, shape_of(x))};
}

Wire masked_scatter(const OpCall& call) {
  const auto [x, mask] = with_mask(call);
  const Wire places = nonzero_by_dim(flatten(mask))[0];
  const Wire updates = slice(flatten(call.tensor("source")), 0, 0, size_of(places, 0));
  return reshape(scatter(flatten(x), 0, places, updates), shape_of(x));
}

// How often each index below `size` occurs, or the sum of its weights.
Wire tally(const Wire& indices, const Wire& size, const Wire& weights) {
  return scatter_slices(full(int_list({size}), 0, weights.dtype()), 0, indices, weights, {"sum"});
}

// 0, 1, 2 ..., each as often as `counts` says.
Wire repeated_indices(const Wire& counts) {
  const Wire ends = op("CumSum", {cast(counts, at::kLong), integer(0)});
  const Wire marks = tally(ends, sum(counts, {{0}}) + 1, integer(1));
  return slice(op("CumSum", {marks, integer(0)}), 0, 0, -1);
}

Wire repeat_interleave(const OpCall& call) {
  const Wire x = call.has("dim") ? call.self() : flatten(call.self());
  const int64_t dim = call.has("dim") ? call.dim() : 0;
  const Wire repeats = call.tensor("repeats", at::kLong);
  if (repeats.rank() > 0)
    return take(x, dim, repeated_indices(expand(repeats, shape_of(x, dim, dim + 1))));
  const Wire shape = int_list({repeats, integers(Ints(x.rank() - dim - 1, 1))});
  return flatten(expand(unsqueeze(x, {dim + 1}), shape), dim, dim + 1);
}

// The number of classes that the labels in `x` need.
Wire classes_in(const Wire& x) { return maximum(extreme(x, all_dims(x), true), -1) + 1; }

}  // namespace

void add_indexing_rules(RuleTable& rules) {
  using Call = const OpCall&;
  rules.add("index _unsafe_index", [](Call call) {
    const JoinedIndex joined = join_indices(call.self(), call.tensors("indices"));
    return take(joined.flattened, joined.dim, joined.index);
  });
  rules.add("index_select", [](Call call) {
    const Wire index = with_a_dim(call.tensor("index"));
    return with_result_rank(call, take(with_a_dim(call.self()), call.dim(), index));
  });
  rules.add("gather", [](Call call) {
    const Wire index = call.tensor("index");
    if (is_empty(index)) return cast(index, call.result_dtype());
    return with_result_rank(call, gather(call.self(), call.dim(), index));
  });
  rules.add("take", [](Call call) { return take(flatten(call.self()), 0, call.tensor("index")); });
  rules.add("take_along_dim", take_along_dim);
  rules.add("masked_select", [](Call call) {
    const auto [x, mask] = with_mask(call);
    return take(flatten(x), 0, nonzero_by_dim(flatten(mask))[0]);
  });
  rules.add("nonzero argwhere", [](Call call) {
    return slice(transpose(nonzero(call.self()), 0, 1), 1, 0, call.self().rank());
  });
  rules.add("nonzero_numpy where.default", [](Call call) { return nonzero_by_dim(call.self()); });

  rules.add("index_put _index_put_impl _unsafe_index_put", index_put);
  rules.add("scatter scatter_add scatter_reduce", scatter_elements);
  rules.add("index_add index_copy index_fill index_reduce", write_slices);
  rules.add("masked_scatter", masked_scatter);

  rules.add("repeat_interleave", repeat_interleave);
  rules.add("repeat_interleave.Tensor", [](Call call) { return repeated_indices(call.self()); });
  rules.add("one_hot", [](Call call) {
    const Wire x = call.self();
    const bool counts_them = call.is_fixed("num_classes") && call.integer("num_classes") == -1;
    const Wire classes = counts_them ? classes_in(x) : call.tensor("num_classes");
    return equal(unsqueeze(checked(x, classes), {-1}), iota(classes));
  });
  rules.add("bincount", [](Call call) {
    const Wire x = cast(call.self(), at::kLong);
    const Wire weights = call.has("weights") ? operand(call, "weights") : integer(1);
    return tally(x, maximum(classes_in(x), call.tensor("minlength")), weights);
  });
}

}  // namespace firesteel::detail::onnx::math
