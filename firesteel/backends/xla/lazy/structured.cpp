#include "firesteel/backends/xla/lazy/structured.h"

#include <algorithm>

namespace firesteel::detail::xla {
namespace {

bool has_dim(IntArrayRef dims, int64_t dim) { return std::ranges::find(dims, dim) != dims.end(); }

Lazies joined(LazyList first, LazyList second) {
  Lazies all(first.begin(), first.end());
  all.insert(all.end(), second.begin(), second.end());
  return all;
}

std::vector<LazyType> types_with_shape(LazyList xs, IntArrayRef shape) {
  std::vector<LazyType> types;
  for (const Lazy& x : xs) {
    require(x.shape() == xs.front().shape(), "operands of one shape");
    types.push_back({x.dtype(), Shape(shape)});
  }
  return types;
}

std::vector<LazyRegion> only(LazyRegion one) {
  std::vector<LazyRegion> regions;
  regions.push_back(std::move(one));
  return regions;
}

LazyRegion pair_region(ScalarType dtype, Combiner combine) {
  return region({{dtype, {}}, {dtype, {}}},
                [&](const Lazies& pair) { return Lazies{combine(pair[0], pair[1])}; });
}

LazyRegion list_region(LazyList xs, ListCombiner combine) {
  const auto count = static_cast<std::ptrdiff_t>(xs.size());
  return region(types_with_shape(joined(xs, xs), {}), [&](const Lazies& both) {
    return combine({both.begin(), both.begin() + count}, {both.begin() + count, both.end()});
  });
}

auto as_list_combiner(Combiner combine) {
  return [combine](const Lazies& a, const Lazies& b) { return Lazies{combine(a[0], b[0])}; };
}

Lazy add_pair(const Lazy& a, const Lazy& b) { return a + b; }

// A window with every list filled in, and the shape of its result.
struct ResolvedWindow {
  ResolvedWindow(const SlidingWindow& window, IntArrayRef operand, IntArrayRef window_sizes) {
    const auto filled = [&](IntArrayRef list, int64_t fallback) {
      require(list.empty() || list.size() == operand.size(), "one window entry for each dimension");
      return list.empty() ? Shape(operand.size(), fallback) : Shape(list);
    };
    sizes = filled(window_sizes, 1);
    strides = filled(window.strides, 1);
    base_dilations = filled(window.base_dilations, 1);
    window_dilations = filled(window.window_dilations, 1);
    const Shape low = filled(window.padding_low, 0);
    const Shape high = filled(window.padding_high, 0);
    for (size_t i = 0; i < operand.size(); ++i) {
      require(sizes[i] > 0 && strides[i] > 0 && base_dilations[i] > 0 && window_dilations[i] > 0,
              "positive window sizes, strides and dilations");
      padding.append({low[i], high[i]});
      const int64_t dilated = operand[i] == 0 ? 0 : (operand[i] - 1) * base_dilations[i] + 1;
      const int64_t room = dilated + low[i] + high[i] - ((sizes[i] - 1) * window_dilations[i] + 1);
      result.push_back(room < 0 ? 0 : room / strides[i] + 1);
    }
  }

  Shape sizes;
  Shape strides;
  Shape base_dilations;
  Shape window_dilations;
  Shape padding;  // Low and high, for each dimension.
  Shape result;
};

Shape spatial_dims(const ConvolutionLayout& layout, int64_t rank) {
  Shape dims = dim_range(0, rank);
  dims.erase(
      std::remove_if(dims.begin(), dims.end(),
                     [&](int64_t dim) { return dim == layout.batch || dim == layout.feature; }),
      dims.end());
  return dims;
}

Shape sizes_at(const Lazy& x, IntArrayRef dims) {
  Shape sizes;
  for (const int64_t dim : dims) {
    sizes.push_back(x.size(dim));
  }
  return sizes;
}

}  // namespace

Lazies reduce(LazyList xs, LazyList initial, IntArrayRef dims, ListCombiner combine, bool keepdim) {
  const Lazy& first = xs.front();
  Shape reduced;
  for (const int64_t dim : dims) {
    require(!has_dim(reduced, wrap_dim(dim, first.rank())), "distinct dimensions");
    reduced.push_back(wrap_dim(dim, first.rank()));
  }
  if (first.rank() == 0 || reduced.empty()) {
    return xs.vec();
  }
  std::ranges::sort(reduced);
  Shape shape;
  Shape kept_shape(first.shape());
  for (int64_t dim = 0; dim < first.rank(); ++dim) {
    if (has_dim(reduced, dim)) {
      kept_shape[dim] = 1;
    } else {
      shape.push_back(kept_shape[dim]);
    }
  }
  Lazies results = first.numel() == 0 ? initial.vec()
                                      : emit({"stablehlo.reduce", "dimensions = $array"},
                                             joined(xs, initial), types_with_shape(xs, shape),
                                             only(list_region(xs, combine)), {reduced});
  for (Lazy& result : results) {
    result = reshape(broadcast_to(result, shape), keepdim ? kept_shape : shape);
  }
  return results;
}

Lazy reduce(const Lazy& x, const LazyOrNumber& initial, IntArrayRef dims, Combiner combine,
            bool keepdim) {
  return reduce(LazyList(x), initial.as(x.dtype()), dims, as_list_combiner(combine), keepdim)[0];
}

Lazy reduce_sum(const Lazy& x, IntArrayRef dims, bool keepdim) {
  return reduce(x, 0, dims, add_pair, keepdim);
}

Lazy reduce_prod(const Lazy& x, IntArrayRef dims, bool keepdim) {
  return reduce(x, 1, dims, [](const Lazy& a, const Lazy& b) { return a * b; }, keepdim);
}

Lazy reduce_max(const Lazy& x, IntArrayRef dims, bool keepdim) {
  return reduce(
      x, lowest(x.dtype()), dims, [](const Lazy& a, const Lazy& b) { return maximum(a, b); },
      keepdim);
}

Lazy reduce_min(const Lazy& x, IntArrayRef dims, bool keepdim) {
  return reduce(
      x, highest(x.dtype()), dims, [](const Lazy& a, const Lazy& b) { return minimum(a, b); },
      keepdim);
}

Lazies reduce_window(LazyList xs, LazyList initial, const SlidingWindow& window,
                     ListCombiner combine) {
  static constexpr OpForm kForm{
      "stablehlo.reduce_window",
      "window_dimensions = $array, window_strides = $array, base_dilations = $array, "
      "window_dilations = $array, padding = $pairs"};
  const ResolvedWindow w(window, xs.front().shape(), window.sizes);
  return emit(kForm, joined(xs, initial), types_with_shape(xs, w.result),
              only(list_region(xs, combine)),
              {w.sizes, w.strides, w.base_dilations, w.window_dilations, w.padding});
}

Lazy reduce_window(const Lazy& x, const LazyOrNumber& initial, const SlidingWindow& window,
                   Combiner combine) {
  return reduce_window(LazyList(x), initial.as(x.dtype()), window, as_list_combiner(combine))[0];
}

Lazy scatter_to_maxima(const Lazy& x, const Lazy& grad, const SlidingWindow& window) {
  static constexpr OpForm kForm{
      "stablehlo.select_and_scatter",
      "window_dimensions = $array, window_strides = $array, padding = $pairs"};
  const ResolvedWindow w(window, x.shape(), window.sizes);
  std::vector<LazyRegion> regions;
  regions.push_back(pair_region(
      x.dtype(), [](const Lazy& a, const Lazy& b) { return (a >= b) | (is_nan(a) & ~is_nan(b)); }));
  regions.push_back(pair_region(x.dtype(), add_pair));
  return emit(kForm, {x, grad, constant(0, x.dtype())}, {x.type()}, std::move(regions),
              {w.sizes, w.strides, w.padding})[0];
}

Lazy gather(const Lazy& x, const Lazy& indices, const GatherDims& dims, IntArrayRef slice_sizes) {
  static constexpr OpForm kForm{
      "stablehlo.gather",
      "dimension_numbers = #stablehlo.gather<offset_dims = $list, collapsed_slice_dims = $list, "
      "operand_batching_dims = $list, start_indices_batching_dims = $list, "
      "start_index_map = $list, index_vector_dim = $int>, slice_sizes = $array"};
  require(indices.is_integer(), "integer indices");
  require(slice_sizes.size() == x.shape().size(), "one slice size for each dimension");

  Shape shape(indices.shape());
  if (dims.index_vector_dim < indices.rank()) {
    shape.erase(shape.begin() + dims.index_vector_dim);
  }
  const int64_t* offset_dim = dims.offset_dims.begin();
  for (int64_t dim = 0; dim < x.rank(); ++dim) {
    if (!has_dim(dims.collapsed_slice_dims, dim) && !has_dim(dims.operand_batching_dims, dim)) {
      require(offset_dim != dims.offset_dims.end() && *offset_dim <= std::ssize(shape),
              "one sorted offset dimension for each dimension of a slice");
      shape.insert(shape.begin() + *offset_dim++, slice_sizes[dim]);
    }
  }
  require(has_dim(shape, 0) || std::ranges::equal(slice_sizes, x.shape(), std::less_equal<>()),
          "slices inside the tensor");
  return emit(
      kForm, {x, indices}, x.dtype(), shape,
      {dims.offset_dims, dims.collapsed_slice_dims, dims.operand_batching_dims,
       dims.start_indices_batching_dims, dims.start_index_map, dims.index_vector_dim, slice_sizes});
}

Lazy take(const Lazy& x, int64_t dim, const Lazy& indices) {
  require(x.rank() > 0, "at least one dimension");
  dim = wrap_dim(dim, x.rank());
  Shape offset_dims = dim_range(0, dim);
  offset_dims.append(dim_range(dim + indices.rank(), x.rank() - 1 + indices.rank()));
  Shape slice_sizes(x.shape());
  slice_sizes[dim] = 1;
  return gather(x, indices,
                {.offset_dims = offset_dims,
                 .collapsed_slice_dims = {dim},
                 .start_index_map = {dim},
                 .index_vector_dim = indices.rank()},
                slice_sizes);
}

Lazy scatter(const Lazy& x, const Lazy& indices, const Lazy& updates, const ScatterDims& dims,
             Combiner combine) {
  static constexpr OpForm kForm{
      "stablehlo.scatter",
      "scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = $list, "
      "inserted_window_dims = $list, input_batching_dims = $list, "
      "scatter_indices_batching_dims = $list, scatter_dims_to_operand_dims = $list, "
      "index_vector_dim = $int>, unique_indices = $bool"};
  require(indices.is_integer(), "integer indices");
  require(updates.dtype() == x.dtype(), "operands of one dtype");
  if (updates.numel() == 0) {
    return x;
  }
  return emit(kForm, {x, indices, updates}, {x.type()}, only(pair_region(x.dtype(), combine)),
              {dims.update_window_dims, dims.inserted_window_dims, dims.input_batching_dims,
               dims.scatter_indices_batching_dims, dims.scatter_dims_to_operand_dims,
               dims.index_vector_dim, dims.unique_indices ? 1 : 0})[0];
}

Lazies sort(LazyList xs, int64_t dim,
            c10::function_ref<Lazy(const Lazies& a, const Lazies& b)> before) {
  dim = wrap_dim(dim, xs.front().rank());
  if (xs.front().rank() == 0) {
    return xs.vec();
  }
  std::vector<LazyType> interleaved;
  for (const Lazy& x : xs) {
    interleaved.insert(interleaved.end(), 2, {x.dtype(), {}});
  }
  LazyRegion comparator = region(interleaved, [&](const Lazies& arguments) {
    Lazies a;
    Lazies b;
    for (size_t i = 0; i < arguments.size(); ++i) {
      (i % 2 == 0 ? a : b).push_back(arguments[i]);
    }
    return Lazies{before(a, b)};
  });
  return emit({"stablehlo.sort", "dimension = $int : i64, is_stable = true"}, xs,
              types_with_shape(xs, xs.front().shape()), only(std::move(comparator)), {dim});
}

Lazies while_loop(LazyList state, c10::function_ref<Lazy(const Lazies&)> condition,
                  RegionBody body) {
  std::vector<LazyType> types;
  for (const Lazy& value : state) {
    types.push_back(value.type());
  }
  std::vector<LazyRegion> regions;
  regions.push_back(region(types, [&](const Lazies& now) { return Lazies{condition(now)}; }));
  regions.push_back(region(types, body));
  require(std::ranges::equal(regions[1].results, types, {}, &Lazy::type),
          "a loop that keeps its state's types");
  return emit("stablehlo.while", state, std::move(types), std::move(regions));
}

Lazy dot_general(const Lazy& a, const Lazy& b, const DotDims& dims, ProductOptions options) {
  static constexpr OpForm kForm{
      "stablehlo.dot_general",
      "dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = $list, "
      "rhs_batching_dimensions = $list, lhs_contracting_dimensions = $list, "
      "rhs_contracting_dimensions = $list>, precision_config = ["
      "#stablehlo<precision $(DEFAULT|HIGH|HIGHEST)>, #stablehlo<precision "
      "$(DEFAULT|HIGH|HIGHEST)>]"};
  require(a.dtype() == b.dtype(), "operands of one dtype");
  Shape shape = sizes_at(a, dims.lhs_batching);
  require(shape == sizes_at(b, dims.rhs_batching) &&
              sizes_at(a, dims.lhs_contracting) == sizes_at(b, dims.rhs_contracting),
          "shapes that can be multiplied");
  const auto append_free = [&](const Lazy& x, IntArrayRef batching, IntArrayRef contracting) {
    for (int64_t dim = 0; dim < x.rank(); ++dim) {
      if (!has_dim(batching, dim) && !has_dim(contracting, dim)) {
        shape.push_back(x.size(dim));
      }
    }
  };
  append_free(a, dims.lhs_batching, dims.lhs_contracting);
  append_free(b, dims.rhs_batching, dims.rhs_contracting);

  const ScalarType dtype = options.result_dtype;
  if (a.numel() == 0) {
    return zeros(shape, dtype);
  }
  const auto precision = static_cast<int64_t>(options.precision);
  return emit(kForm, {a, b}, dtype, shape,
              {dims.lhs_batching, dims.rhs_batching, dims.lhs_contracting, dims.rhs_contracting,
               precision, precision});
}

Lazy convolution(const Lazy& x, const Lazy& kernel, const ConvolutionOptions& options) {
  static constexpr OpForm kForm{
      "stablehlo.convolution",
      "dimension_numbers = #stablehlo.conv<raw input_batch_dimension = $int, "
      "input_feature_dimension = $int, input_spatial_dimensions = $list, "
      "kernel_input_feature_dimension = $int, kernel_output_feature_dimension = $int, "
      "kernel_spatial_dimensions = $list, output_batch_dimension = $int, "
      "output_feature_dimension = $int, output_spatial_dimensions = $list>, "
      "window_strides = $array, padding = $pairs, lhs_dilation = $array, rhs_dilation = $array, "
      "feature_group_count = $int : i64, batch_group_count = $int : i64, precision_config = ["
      "#stablehlo<precision $(DEFAULT|HIGH|HIGHEST)>, #stablehlo<precision "
      "$(DEFAULT|HIGH|HIGHEST)>]"};
  const auto& [window, in, weights, out, feature_groups, batch_groups, product] = options;
  require(x.dtype() == kernel.dtype() && x.rank() == kernel.rank(), "a kernel like the input");
  require(feature_groups > 0 && batch_groups > 0 &&
              x.size(in.feature) == kernel.size(weights.feature) * feature_groups &&
              x.size(in.batch) % batch_groups == 0 &&
              kernel.size(weights.batch) % (feature_groups * batch_groups) == 0,
          "channels that match the kernel and the groups");

  const Shape in_spatial = spatial_dims(in, x.rank());
  const Shape kernel_spatial = spatial_dims(weights, x.rank());
  const Shape out_spatial = spatial_dims(out, x.rank());
  const ResolvedWindow w(window, sizes_at(x, in_spatial), sizes_at(kernel, kernel_spatial));
  Shape shape(x.rank());
  shape[out.batch] = x.size(in.batch) / batch_groups;
  shape[out.feature] = kernel.size(weights.batch);
  for (size_t i = 0; i < out_spatial.size(); ++i) {
    shape[out_spatial[i]] = w.result[i];
  }

  const ScalarType dtype = product.result_dtype;
  if (x.numel() == 0) {
    return zeros(shape, dtype);
  }
  const auto precision = static_cast<int64_t>(product.precision);
  return emit(kForm, {x, kernel}, dtype, shape,
              {in.batch, in.feature, in_spatial, weights.feature, weights.batch, kernel_spatial,
               out.batch, out.feature, out_spatial, w.strides, w.padding, w.base_dilations,
               w.window_dilations, feature_groups, batch_groups, precision, precision});
}

}  // namespace firesteel::detail::xla
