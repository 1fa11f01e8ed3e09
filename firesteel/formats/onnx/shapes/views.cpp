// Copies, casts, and the same elements in another shape or order.

#include <algorithm>

#include "firesteel/formats/onnx/shapes/shape_rules.h"

namespace firesteel::detail::onnx {
namespace {

Wire reshaped(const OpCall& call) {
  const Ints sizes = call.result_sizes();
  if (std::ranges::count(sizes, kDynamic) == 0) return reshape(call.self(), integers(sizes));
  return reshape(call.self(), call.int_list(call.has("shape") ? "shape" : "size"));
}

Wire unflattened(const OpCall& call) {
  const Wire x = call.self();
  const int64_t dim = call.dim();
  return reshape(
      x, int_list({shape_of(x, 0, dim), call.int_list("sizes"), shape_of(x, dim + 1, x.rank())}));
}

Wire squeezed(const OpCall& call) {
  const Wire x = call.self();
  Ints asked = call.ints("dim");
  for (int64_t& dim : asked) dim = x.axis(dim);
  Ints dims;
  for (int64_t dim = 0; dim < x.rank(); ++dim) {
    if (x.size(dim) == 1 && (!call.has("dim") || std::ranges::count(asked, dim) > 0))
      dims.push_back(dim);
  }
  return squeeze(x, dims);
}

Wire with_dims_moved(const OpCall& call) {
  Wire x = call.self();
  if (x.rank() == 0) return x;
  const Ints from = call.ints("source");
  const Ints to = call.ints("destination");
  Ints order(x.rank(), -1);
  for (size_t i = 0; i < from.size(); ++i) order[x.axis(to[i])] = x.axis(from[i]);
  for (const int64_t dim : dim_range(0, x.rank())) {
    if (std::ranges::count(order, dim) == 0) *std::ranges::find(order, -1) = dim;
  }
  return permute(x, order);
}

Wire with_dims_reversed(const OpCall& call) {
  const Ints axes = dim_range(0, call.self().rank());
  return permute(call.self(), {axes.rbegin(), axes.rend()});
}

// PyTorch's -1 keeps a size, and so does ONNX's 1.
Wire expanded(const OpCall& call) {
  Wires sizes = call.tensors("size");
  for (Wire& size : sizes) {
    if (size.number() && size.number()->toLong() == -1) size = integer(1);
  }
  return expand(call.self(), int_list(sizes));
}

Wires broadcast_together(Wires tensors) {
  Wire largest = tensors.at(0);
  for (size_t i = 1; i < tensors.size(); ++i) largest = expand(largest, shape_of(tensors[i]));
  for (Wire& tensor : tensors) tensor = expand(tensor, shape_of(largest));
  return tensors;
}

Wires mesh_grids(const OpCall& call) {
  Wires grids = call.tensors("tensors");
  const bool swaps = grids.size() > 1 && call.has("indexing") && call.text("indexing") == "xy";
  for (size_t i = 0; i < grids.size(); ++i) {
    Ints shape(grids.size(), 1);
    shape[swaps && i < 2 ? 1 - i : i] = -1;
    grids[i] = reshape(grids[i], integers(shape));
  }
  return broadcast_together(grids);
}

// ONNX Runtime has no Tile for bfloat16.
Wire tiled(const OpCall& call) {
  Wire x = call.self().dtype() == at::kBFloat16 ? cast(call.self(), at::kFloat) : call.self();
  const int64_t rank = call.result_rank();
  if (rank == 0) return x;
  const Wire counts = call.int_list(call.has("dims") ? "dims" : "repeats");
  return op("Tile", {unsqueeze(x, dim_range(0, rank - x.rank())),
                     int_list({integers(Ints(rank - counts.size(0), 1)), counts})});
}

Wire rolled_along(const Wire& x, int64_t dim, const Wire& shift) {
  const Wire cut = modulo(-shift, maximum(size_of(x, dim), 1));
  return concat({slice(x, dim, cut, kToEnd), slice(x, dim, 0, cut)}, dim).with_sizes(x.sizes());
}

Wire rolled(const OpCall& call) {
  Wire x = call.self();
  const Wires shifts = call.tensors("shifts");
  const Ints dims = call.ints("dims");
  if (dims.empty()) return reshape(rolled_along(flatten(x), 0, shifts.at(0)), shape_of(x));
  for (size_t i = 0; i < dims.size(); ++i) x = rolled_along(x, dims[i], shifts[i]);
  return x;
}

Wire turned(const OpCall& call) {
  const Ints dims = call.ints("dims");
  Wire x = call.self();
  for (int64_t turns = (call.integer("k") % 4 + 4) % 4; turns > 0; --turns)
    x = transpose(flip(x, {dims[1]}), dims[0], dims[1]);
  return x;
}

Wire windows(const OpCall& call) {
  const Wire x = call.self().rank() == 0 ? flatten(call.self()) : call.self();
  const int64_t dim = call.dim("dimension");
  const Wire size = call.tensor("size");
  const Wire step = call.tensor("step");
  const Wire spare = size_of(x, dim) - size;
  const Wire count = guarded(spare / step + 1, greater_equal(spare, 0), "unfold needs one window");
  const Wire all = take(x, dim, unsqueeze(iota(count) * step, {1}) + iota(size));
  return call.self().rank() == 0 ? select(all, 0, 0) : move_dim(all, dim + 1, -1);
}

// `make_functional` has seen to it that the tensor is contiguous.
Wire strided(const OpCall& call) {
  const Wires sizes = call.tensors("size");
  const Wires strides = call.tensors("stride");
  Wire positions = call.has("storage_offset") ? call.tensor("storage_offset") : integer(0);
  for (size_t i = 0; i < sizes.size(); ++i)
    positions = unsqueeze(positions, {-1}) + iota(sizes[i]) * strides[i];
  return take(flatten(call.self()), 0, positions);
}

}  // namespace

void add_view_rules(RuleTable& rules) {
  using Call = const OpCall&;
  rules.add(
      "alias alias_copy detach detach_copy clone contiguous lift_fresh lift_fresh_copy to "
      "type_as _to_copy resolve_conj resolve_neg",
      [](Call call) { return call.self(); });
  // Taken apart, these would be refused for their `as_strided`, which the user cannot change.
  rules.add("stft istft",
            [](Call) -> Wire { refuse("ONNX has no operators for complex numbers"); });
  rules.add("copy.default", [](Call call) {
    return expand(call.tensor("src", call.result_dtype()), shape_of(call.self()));
  });
  rules.add("item _local_scalar_dense is_nonzero",
            [](Call call) { return reshape(call.self(), integers({})); });
  rules.add("_shape_as_tensor", [](Call call) { return shape_of(call.self()); });

  rules.add("reshape view.default view_copy.default _unsafe_view _reshape_alias _reshape_copy",
            reshaped);
  rules.add("reshape_as view_as",
            [](Call call) { return reshape(call.self(), shape_of(call.tensor("other"))); });
  rules.add("flatten.using_ints", [](Call call) {
    return flatten(call.self(), call.integer("start_dim"), call.integer("end_dim"));
  });
  rules.add("ravel", [](Call call) { return flatten(call.self()); });
  rules.add("unflatten.int", unflattened);
  rules.add("squeeze squeeze_copy", squeezed);
  rules.add("unsqueeze unsqueeze_copy",
            [](Call call) { return unsqueeze(call.self(), {call.integer("dim")}); });

  rules.add("permute permute_copy",
            [](Call call) { return permute(call.self(), call.ints("dims")); });
  rules.add("transpose transpose_copy swapdims", [](Call call) {
    return transpose(call.self(), call.integer("dim0"), call.integer("dim1"));
  });
  rules.add("swapaxes", [](Call call) {
    return transpose(call.self(), call.integer("axis0"), call.integer("axis1"));
  });
  rules.add("t t_copy numpy_T matrix_H", with_dims_reversed);
  rules.add("mT mH adjoint", [](Call call) { return transpose(call.self(), -2, -1); });
  rules.add("movedim moveaxis", with_dims_moved);

  rules.add("expand expand_copy broadcast_to", expanded);
  rules.add("expand_as",
            [](Call call) { return expand(call.self(), shape_of(call.tensor("other"))); });
  rules.add("broadcast_tensors",
            [](Call call) { return broadcast_together(call.tensors("tensors")); });
  rules.add("meshgrid", mesh_grids);
  rules.add("repeat tile", tiled);

  rules.add("flip", [](Call call) { return flip(call.self(), call.ints("dims")); });
  rules.add("flipud", [](Call call) { return flip(call.self(), {0}); });
  rules.add("fliplr", [](Call call) { return flip(call.self(), {1}); });
  rules.add("roll", rolled);
  rules.add("rot90", turned);
  rules.add("unfold unfold_copy", windows);
  rules.add("as_strided as_strided_copy", strided);
}

}  // namespace firesteel::detail::onnx
