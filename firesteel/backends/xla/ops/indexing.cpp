#include <algorithm>

#include "firesteel/backends/xla/ops/support/families.h"
#include "firesteel/backends/xla/ops/support/positions.h"

namespace firesteel::detail::xla {
namespace {

// The index tensors of `x[...]`, broadcast and stacked.
struct Selection {
  Selection(const Lazy& x, const Lazies& indices) {
    require(std::ssize(indices) <= x.rank(), "no more indices than dimensions");
    Lazies given;
    Shape common;
    for (int64_t dim = 0; dim < std::ssize(indices); ++dim) {
      if (!indices[dim].defined()) continue;
      require(!indices[dim].is_bool(), "a result whose shape does not depend on a mask's values");
      dims.push_back(dim);
      given.push_back(checked_positions(indices[dim], x.size(dim), Negative::from_end));
      common = broadcast_shapes(common, indices[dim].shape());
    }
    require(!dims.empty(), "an index");
    for (Lazy& index : given) index = broadcast_to(index.to(index_dtype(x.numel())), common);
    positions = stack(given, -1);

    // The indices' dimensions stay where they were if they are adjacent, and otherwise lead.
    const int64_t lead = dims.back() - dims.front() + 1 == std::ssize(dims) ? dims.front() : 0;
    for (int64_t dim = 0; dim < x.rank(); ++dim) {
      if (std::ranges::count(dims, dim) > 0) continue;
      window_dims.push_back(std::ssize(shape) +
                            (std::ssize(shape) < lead ? 0 : std::ssize(common)));
      shape.push_back(x.size(dim));
    }
    shape.insert(shape.begin() + lead, common.begin(), common.end());
  }

  Shape dims;
  Lazy positions;
  Shape shape;        // Of what is selected.
  Shape window_dims;  // Where the dimensions that are taken whole lie in that.
};

Lazy select_at(const Lazy& x, const Lazies& indices) {
  const Selection at(x, indices);
  Shape sizes(x.shape());
  for (const int64_t dim : at.dims) sizes[dim] = 1;
  return gather(x, at.positions,
                {.offset_dims = at.window_dims,
                 .collapsed_slice_dims = at.dims,
                 .start_index_map = at.dims,
                 .index_vector_dim = at.positions.rank() - 1},
                sizes);
}

Lazy without_leading_ones(Lazy x, int64_t rank) {
  while (x.rank() > rank && x.size(0) == 1) x = squeeze(x, 0);
  return x;
}

// `source`'s rows in turn where `mask`, a vector, is true, and its first elsewhere.
Lazy dealt_by(const Lazy& mask, const Lazy& source) {
  const Lazy taken = cumulative_sum(mask.to(c10::kInt), 0);
  return take(source, 0, maximum(taken - 1, 0));
}

// x[:, ..., mask] = values. The result's shape does not depend on the mask.
Lazy put_masked(const Lazy& x, int64_t dim, const Lazy& mask, const Lazy& given, Combiner combine) {
  const int64_t after = x.rank() - dim - mask.rank();
  require(after >= 0 && x.shape().slice(dim, mask.rank()) == mask.shape(), "a mask that fits");
  Shape flat(x.shape().slice(0, dim));
  flat.push_back(mask.numel());
  flat.append(x.shape().end() - after, x.shape().end());
  Lazy values = without_leading_ones(given, std::ssize(flat));
  if (values.rank() > after && values.size(-after - 1) != 1) {
    const int64_t rows = values.size(-after - 1);
    check_later(reduce_sum(mask.to(c10::kInt), all_dims(mask)) != rows,
                "one value for each true element of the mask");
    if (rows == 0) return x;
    values = move_dim(dealt_by(flatten(mask), move_dim(values, -after - 1, 0)), 0, -after - 1);
  }
  const Lazy old = reshape(x, flat);
  const Lazy chosen = along(flatten(mask), dim, old.rank());
  return reshape(where(chosen, combine(old, broadcast_to(values, flat)), old), x.shape());
}

Lazy put_at(const Lazy& x, const Lazies& indices, const Promotable& given, bool accumulate) {
  require(given.number() || given.dtype() == x.dtype(), "values of the tensor's dtype");
  const Lazy values = given.to(x.dtype());
  const auto combine = accumulate ? add_up : keep_new;
  const auto first = std::ranges::find_if(indices, &Lazy::defined);
  if (std::ranges::count_if(indices, &Lazy::defined) == 1 && first->is_bool()) {
    return put_masked(x, first - indices.begin(), *first, values, combine);
  }
  const Selection at(x, indices);
  return scatter(x, at.positions,
                 broadcast_to(without_leading_ones(values, std::ssize(at.shape)), at.shape),
                 {.update_window_dims = at.window_dims,
                  .inserted_window_dims = at.dims,
                  .scatter_dims_to_operand_dims = at.dims,
                  .index_vector_dim = at.positions.rank() - 1},
                 combine);
}

using Put = Lazy (*)(const Lazy&, int64_t, const Lazy&, const Lazy&, Combiner);

// The elements or slices of `source` into `x`, where those that meet are reduced.
Lazy put_reduced(Put put, const Lazy& given, int64_t dim, const Lazy& index, const Lazy& source,
                 std::string_view reduction, bool include_self) {
  require_one_dtype({given, source});
  dim = wrap_dim(dim, given.rank());
  const bool is_arithmetic = reduction != "replace";
  Lazy x = at_least_1d(is_arithmetic ? to_opmath(given) : given);
  const Lazy places = at_least_1d(checked_positions(index, x.size(dim)));
  const Lazy updates = at_least_1d(source).to(x.dtype());
  const auto reduced = [&](const Lazy& neutral, Combiner combine) {
    if (!include_self) x = put(x, dim, places, broadcast_to(neutral, updates.shape()), keep_new);
    return put(x, dim, places, updates, combine);
  };
  if (!is_arithmetic) {
    x = put(x, dim, places, updates, keep_new);
  } else if (reduction == "sum" || reduction == "add" || reduction == "mean") {
    x = reduced(constant(0, x.dtype()), add_up);
  } else if (reduction == "prod" || reduction == "multiply") {
    x = reduced(constant(1, x.dtype()), [](Arg a, Arg b) { return a * b; });
  } else if (reduction == "amax") {
    x = reduced(lowest(x.dtype()), [](Arg a, Arg b) { return maximum(a, b); });
  } else {
    require(reduction == "amin", "a known reduction");
    x = reduced(highest(x.dtype()), [](Arg a, Arg b) { return minimum(a, b); });
  }
  if (reduction == "mean") {
    const Lazy count = maximum(
        put(full_like(x, include_self ? 1 : 0), dim, places, full_like(updates, 1), add_up), 1);
    x = x.is_floating() ? x / count : x / count - (x % count < 0).to(x.dtype());
  }
  return reshape(x, given.shape()).to(given.dtype());
}

Lazy scattered(const Lazy& x, int64_t dim, const Lazy& index, const Promotable& given,
               std::string_view reduction, bool include_self = true) {
  wrap_dim(dim, x.rank());
  if (index.numel() == 0) return x;
  const Shape shape(at_least_1d(index).shape());
  const Lazy source = given.boxed().isTensor() ? slice(at_least_1d(given.to(given.dtype())),
                                                       Shape(shape.size(), 0), shape)
                                               : broadcast_to(stored_as(given, x.dtype()), shape);
  return put_reduced(put_along, x, dim, index, source, reduction, include_self);
}

Lazy slices_put(const Lazy& x, int64_t dim, const Lazy& index, const Lazy& source,
                std::string_view reduction, bool include_self = true) {
  require(index.rank() <= 1, "a vector of indices");
  return put_reduced(put_slices, x, dim, index, source, reduction, include_self);
}

void lower_scatters(Lowerings& ops) {
  ops.add({"scatter.src", "scatter.value"}, [](Arg x, int64_t dim, Arg index, Promotable source) {
    return scattered(x, dim, index, source, "replace");
  });
  ops.add({"scatter.reduce", "scatter.value_reduce"},
          [](Arg x, int64_t dim, Arg index, Promotable source, Text reduction) {
            require(reduction == "add" || reduction == "multiply", "a known reduction");
            return scattered(x, dim, index, source, reduction);
          });
  ops.add("scatter_add", [](Arg x, int64_t dim, Arg index, Promotable source) {
    return scattered(x, dim, index, source, "sum");
  });
  ops.add("scatter_reduce.two",
          [](Arg x, int64_t dim, Arg index, Promotable source, Text reduction, bool include_self) {
            return scattered(x, dim, index, source, reduction, include_self);
          });
  ops.add("index_add", [](Arg x, int64_t dim, Arg index, Arg source, Number alpha) {
    return slices_put(x, dim, index, alpha.toDouble() == 1 ? source : source * alpha, "sum");
  });
  ops.add("index_copy", [](Arg x, int64_t dim, Arg index, Arg source) {
    return slices_put(x, dim, index, source, "replace");
  });
  ops.add("index_reduce",
          [](Arg x, int64_t dim, Arg index, Arg source, Text reduction, bool include_self) {
            return slices_put(x, dim, index, source, reduction, include_self);
          });
  ops.add({"index_fill.int_Scalar", "index_fill.int_Tensor"}, [](Arg x, int64_t dim, Arg index,
                                                                 Promotable value) {
    require(index.rank() <= 1, "a vector of indices");
    dim = wrap_dim(dim, x.rank());
    const Lazy rows = at_least_1d(x);
    const Lazy places = flatten(checked_positions(index, rows.size(dim), Negative::from_end));
    const Lazy hits = put_slices(zeros({rows.size(dim)}, c10::kInt), 0, places,
                                 full(places.shape(), 1, c10::kInt), keep_new);
    return reshape(where(along(hits > 0, dim, rows.rank()), stored_as(value, x.dtype()), rows),
                   x.shape());
  });
  ops.add("put", [](Arg x, Arg index, Arg source, bool accumulate) {
    const Lazy places = checked_positions(index, x.numel(), Negative::from_end);
    return reshape(
        put_slices(flatten(x), 0, places, flatten(source), accumulate ? add_up : keep_new),
        x.shape());
  });
  ops.add("index_put", put_at);
  ops.add("_index_put_impl_", [](Arg x, const Lazies& indices, Promotable values, bool accumulate,
                                 Unused) { return put_at(x, indices, values, accumulate); });
  ops.add("masked_scatter", [](Arg x, Arg mask, Arg source) {
    const Shape shape = broadcast_shapes(x.shape(), mask.shape());
    const Lazy chosen = flatten(broadcast_to(mask, shape));
    check_later(reduce_sum(chosen.to(c10::kInt), {0}) > source.numel(),
                "a source element for each true one");
    const Lazy dealt = source.numel() == 0 ? x : reshape(dealt_by(chosen, flatten(source)), shape);
    return where(mask, dealt, x);
  });
}

}  // namespace

void lower_indexing(Lowerings& ops) {
  lower_scatters(ops);
  ops.add("index.Tensor", select_at);
  ops.add("index_select", [](Arg x, int64_t dim, Arg index) {
    require(index.rank() <= 1, "a vector of indices");
    const Lazy rows = at_least_1d(x);
    const Lazy picked = take(rows, dim, flatten(checked_positions(index, rows.size(dim))));
    return x.rank() == 0 ? reshape(picked, {}) : picked;
  });
  ops.add("gather", [](Arg x, int64_t dim, Arg index, Unused) {
    dim = wrap_dim(dim, x.rank());
    if (index.numel() == 0) return zeros(index.shape(), x.dtype());
    const Lazy rows = at_least_1d(x);
    return reshape(take_along(rows, dim, at_least_1d(checked_positions(index, rows.size(dim)))),
                   index.shape());
  });
  ops.add("take", [](Arg x, Arg index) {
    return take(flatten(x), 0, checked_positions(index, x.numel(), Negative::from_end));
  });
  ops.add("repeat_interleave.Tensor", [](Arg repeats, std::optional<int64_t> size) {
    require(size && repeats.rank() == 1 && repeats.is_integer(),
            "an output_size, to know the result's shape");
    check_later((reduce_sum(repeats, {0}) != *size) | (repeats < 0),
                "repeats that add up to output_size");
    return rank_in(cumulative_sum(repeats, 0), iota({*size}, 0, repeats.dtype()), true)
        .to(repeats.dtype());
  });
  ops.add("nonzero_static", [](Arg x, int64_t size, int64_t fill) {
    const Lazy found = cumulative_sum(flatten(x != 0).to(c10::kInt), 0);
    const Lazy place = rank_in(found, iota({size}, 0), true);
    Lazies coordinates{zeros({size, 0}, c10::kLong)};
    for (int64_t dim = 0; dim < x.rank(); ++dim) {
      const Lazy own = place / std::max<int64_t>(count_over(x, dim_range(dim + 1, x.rank())), 1) %
                       std::max<int64_t>(x.size(dim), 1);
      coordinates.push_back(
          unsqueeze(where(place < x.numel(), own.to(c10::kLong), Scalar(fill)), 1));
    }
    return concatenate(coordinates, 1);
  });
}

}  // namespace firesteel::detail::xla
