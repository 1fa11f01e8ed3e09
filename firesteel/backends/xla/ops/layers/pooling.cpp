#include <algorithm>

#include "firesteel/backends/xla/ops/support/axis_map.h"
#include "firesteel/backends/xla/ops/support/families.h"
#include "firesteel/backends/xla/ops/support/positions.h"
#include "firesteel/backends/xla/runtime/client.h"

namespace firesteel::detail::xla {
namespace {

void require_images(const Lazy& x, int64_t axes) {
  require((x.rank() == axes + 1 || x.rank() == axes + 2) &&
              count_over(x, dim_range(x.rank() - axes - 1, x.rank())) > 0,
          "an image or a batch of them");
}

// The windows of a pool over the last `axes` dimensions. The lists have an entry for every
// dimension.
struct PoolWindows {
  PoolWindows(const Lazy& x, int64_t axes, IntArrayRef kernel, IntArrayRef stride,
              IntArrayRef padding, IntArrayRef dilation, bool ceil_mode)
      : first(x.rank() - axes), output(x.shape()) {
    require_images(x, axes);
    const auto for_all = [&](IntArrayRef given, int64_t neutral) {
      require(given.size() == 1 || std::ssize(given) == axes,
              "one size, or one for each dimension");
      Shape list(first, neutral);
      for (int64_t i = 0; i < axes; ++i) list.push_back(given[given.size() == 1 ? 0 : i]);
      return list;
    };
    window = {.sizes = for_all(kernel, 1),
              .strides = for_all(stride.empty() ? kernel : stride, 1),
              .padding_low = for_all(padding, 0),
              .padding_high = Shape(x.rank(), 0),
              .window_dilations = for_all(dilation, 1)};
    for (int64_t dim = first; dim < x.rank(); ++dim) {
      const int64_t step = window.strides[dim];
      const int64_t before = window.padding_low[dim];
      const int64_t span = (window.sizes[dim] - 1) * window.window_dilations[dim] + 1;
      const int64_t room = x.size(dim) + 2 * before - span + (ceil_mode ? step - 1 : 0);
      require(step > 0 && window.sizes[dim] > 0 && window.window_dilations[dim] > 0 &&
                  before >= 0 && before <= window.sizes[dim] / 2 && room >= 0,
              "a window that fits, with padding of at most half its size");
      output[dim] = room / step + 1;
      if (ceil_mode && (output[dim] - 1) * step >= x.size(dim) + before) --output[dim];
      window.padding_high[dim] =
          std::max<int64_t>((output[dim] - 1) * step + span - x.size(dim) - before, 0);
      is_tiling = is_tiling && span == step && span == window.sizes[dim] && before == 0 &&
                  window.padding_high[dim] == 0;
    }
  }

  // For a tiling: each pooled dimension as two, the window and the place in it.
  Shape split(bool with_places) const {
    Shape shape(output.begin(), output.begin() + first);
    for (int64_t dim = first; dim < std::ssize(output); ++dim)
      shape.append({output[dim], with_places ? window.sizes[dim] : 1});
    return shape;
  }
  Shape covered() const {
    Shape shape = output;
    for (int64_t dim = first; dim < std::ssize(output); ++dim) shape[dim] *= window.sizes[dim];
    return shape;
  }
  Shape place_dims() const {
    Shape dims;
    for (int64_t dim = first; dim < std::ssize(output); ++dim) dims.push_back(2 * dim - first + 1);
    return dims;
  }
  Lazy tiles(const Lazy& x) const {
    return reshape(slice(x, Shape(x.rank(), 0), covered()), split(true));
  }

  // Each element's position in its image, in the shape of `tiles`.
  Lazy tile_positions(const Lazy& x) const {
    Lazy position = constant(0, c10::kInt);
    for (int64_t dim = first; dim < x.rank(); ++dim) {
      const int64_t at = 2 * dim - first;
      position = position * x.size(dim) + iota(split(true), at) * window.sizes[dim] +
                 iota(split(true), at + 1);
    }
    return position;
  }

  int64_t first;
  Shape output;
  SlidingWindow window;
  bool is_tiling = true;  // The windows lie side by side, so a reshape finds them.
};

// `x` with its last `axes` dimensions as one.
Lazy planes(const Lazy& x, int64_t axes) {
  Shape shape(x.shape().slice(0, x.rank() - axes));
  shape.push_back(count_over(x, dim_range(x.rank() - axes, x.rank())));
  return reshape(x, shape);
}

Lazies greatest_of(const Lazy& candidates, const Lazy& positions, IntArrayRef dims,
                   IntArrayRef output) {
  const Lazy best = reduce_max(candidates, dims, true);
  const Lazy place = reduce_min(
      where((candidates == best) | is_nan(candidates), positions, highest(c10::kInt)), dims);
  return {reshape(best, output), reshape(place, output).to(c10::kLong)};
}

Lazies max_pool_with_places(const Lazy& x, const PoolWindows& pool) {
  if (pool.is_tiling)
    return greatest_of(pool.tiles(x), pool.tile_positions(x), pool.place_dims(), pool.output);
  const Lazy flat = planes(x, x.rank() - pool.first);
  const Lazies best = reduce_window(
      {x, reshape(iota(flat.shape(), -1), x.shape())}, {lowest(x.dtype()), highest(c10::kInt)},
      pool.window, [](const Lazies& a, const Lazies& b) {
        const Lazy second = (b[0] > a[0]) | is_nan(b[0]) | ((b[0] == a[0]) & (b[1] < a[1]));
        return Lazies{where(second, b[0], a[0]), where(second, b[1], a[1])};
      });
  return {best[0], best[1].to(c10::kLong)};
}

// A TPU has its own way to pool and to send the gradient back, in which no indices are computed.
// For a GPU, XLA would rewrite that into the indices and a scatter.
bool pools_without_places(const Lazy& x, const PoolWindows& pool) {
  return is_tpu() && x.is_floating() && x.dtype() != c10::kDouble &&
         std::ranges::max(pool.window.window_dilations) == 1;
}

Lazies max_pool(const Lazy& x, const PoolWindows& pool) {
  require(!x.is_bool(), "numbers, not bool");
  Lazies best = max_pool_with_places(x, pool);
  if (pools_without_places(x, pool)) {
    best[0] = reduce_window(x, lowest(x.dtype()), pool.window,
                            [](Arg a, Arg b) { return maximum(a, b); });
  }
  return best;
}

// Whether the one operator that recorded `result` took `x`.
bool comes_from(const Lazy& result, const Lazy& x) {
  return std::ranges::any_of(result.node()->operands, [&](const Lazy& operand) {
    return operand.node() == x.node() ||
           (operand.node()->source == result.node()->source && comes_from(operand, x));
  });
}

bool are_places_of_maxima(const Lazy& indices, const Lazy& x) {
  const std::string_view source = indices.node()->source;
  return source.starts_with("aten::max_pool") && comes_from(indices, x);
}

// An image of `shape` with `values` at `places`.
Lazy spread(const Lazy& values, const Lazy& places, IntArrayRef shape, int64_t axes,
            Combiner combine) {
  require(values.shape() == places.shape(), "one index for each value");
  const Lazy blank = planes(zeros(shape, values.dtype()), axes);
  return reshape(
      put_along(blank, blank.rank() - 1, planes(places, axes), planes(values, axes), combine),
      shape);
}

Lazy max_pool_backward(const Lazy& grad, const Lazy& x, const PoolWindows& pool,
                       const Lazy& indices) {
  if (pools_without_places(x, pool) && are_places_of_maxima(indices, x)) {
    return scatter_to_maxima(x, grad, pool.window);
  }
  const Lazy places = indices.to(c10::kInt);
  if (!pool.is_tiling) return spread(grad, places, x.shape(), x.rank() - pool.first, add_up);
  const Lazy chosen = reshape(places, pool.split(false)) == pool.tile_positions(x);
  Shape rest = pool.covered();
  const Lazy inside = reshape(where(chosen, reshape(grad, pool.split(false)), 0), rest);
  for (int64_t dim = 0; dim < x.rank(); ++dim) rest[dim] = x.size(dim) - rest[dim];
  return pad(inside, 0, Shape(x.rank(), 0), rest);
}

// What each window's sum is divided by.
Lazy window_counts(const Lazy& x, const PoolWindows& pool, bool count_padding,
                   std::optional<int64_t> fixed) {
  const ScalarType dtype = opmath(x.dtype());
  require(fixed != 0, "a divisor other than 0");
  Lazy count = constant(fixed.value_or(1), dtype);
  for (int64_t dim = pool.first; !fixed && dim < x.rank(); ++dim) {
    const int64_t margin = count_padding ? pool.window.padding_low[dim] : 0;
    const Lazy start =
        iota({pool.output[dim]}, 0) * pool.window.strides[dim] - pool.window.padding_low[dim];
    const Lazy length =
        minimum(start + pool.window.sizes[dim], x.size(dim) + margin) - maximum(start, -margin);
    count = count * along(length.to(dtype), dim, x.rank());
  }
  return count;
}

Lazy average_pool_backward(const Lazy& shares, const Lazy& x, const PoolWindows& pool) {
  Shape low;
  Shape high;
  Shape gaps;
  for (int64_t dim = 0; dim < x.rank(); ++dim) {
    low.push_back(pool.window.sizes[dim] - 1 - pool.window.padding_low[dim]);
    high.push_back(x.size(dim) + pool.window.padding_low[dim] -
                   (pool.output[dim] - 1) * pool.window.strides[dim] - 1);
    gaps.push_back(pool.window.strides[dim] - 1);
  }
  return reduce_window(pad(shares, 0, low, high, gaps), 0, {.sizes = pool.window.sizes}, add_up);
}

AxisMaps adaptive_windows(const Lazy& x, IntArrayRef output) {
  require_images(x, std::ssize(output));
  require(x.is_floating(), "a floating dtype");
  AxisMaps maps;
  for (int64_t i = 0; i < std::ssize(output); ++i) {
    const int64_t size = x.size(i - std::ssize(output));
    maps.push_back(AxisMap::of(size, output[i], [&](int64_t at) {
      const int64_t begin = at * size / output[i];
      const int64_t end = ((at + 1) * size + output[i] - 1) / output[i];
      Taps taps;
      for (int64_t place = begin; place < end; ++place)
        taps.push_back({place, 1 / static_cast<double>(end - begin)});
      return taps;
    }));
  }
  return maps;
}

// The greatest of each window. `places[i]` `[..., windows, taps]` lists them along pooled dimension
// i.
Lazies max_at(const Lazy& x, const Lazies& places) {
  const int64_t axes = std::ssize(places);
  const int64_t first = x.rank() - axes;
  Shape output(x.shape().slice(0, first));
  Shape all = output;
  Lazy positions = constant(0, c10::kInt);
  for (int64_t i = 0; i < axes; ++i) {
    Shape shape(places[i].shape().slice(0, places[i].rank() - 2));
    shape.append(2 * axes, 1);
    shape[shape.size() - 2 * axes + i] = output.emplace_back(places[i].size(-2));
    shape[shape.size() - axes + i] = places[i].size(-1);
    positions = positions * x.size(first + i) + reshape(places[i], shape);
  }
  all.append(positions.shape().end() - 2 * axes, positions.shape().end());
  positions = broadcast_to(positions, all);
  const Lazy candidates = take_along(planes(x, axes), first, planes(positions, 2 * axes));
  return greatest_of(reshape(candidates, all), positions, dim_range(x.rank(), x.rank() + axes),
                     output);
}

Lazies adaptive_max_pool(Arg x, IntList output) {
  Lazies places;
  for (const AxisMap& map : adaptive_windows(x, output)) {
    const size_t width = std::ranges::max(map.rows, {}, &Taps::size).size();
    std::vector<int32_t> listed;
    for (const Taps& row : map.rows) {
      for (size_t i = 0; i < width; ++i)
        listed.push_back(static_cast<int32_t>(row[std::min(i, row.size() - 1)].input));
    }
    places.push_back(table({std::ssize(map.rows), static_cast<int64_t>(width)}, listed));
  }
  return max_at(x, places);
}

Lazies fractional_max_pool(Arg given, IntList kernel, IntList output, Arg samples) {
  const int64_t axes = std::ssize(kernel);
  require_images(given, axes);
  const Lazy x = given.rank() == axes + 1 ? unsqueeze(given, 0) : given;
  require(
      output.size() == kernel.size() && samples.shape() == IntArrayRef{x.size(0), x.size(1), axes},
      "one sample for each plane and dimension");
  Lazies places;
  for (int64_t i = 0; i < axes; ++i) {
    const int64_t room = x.size(2 + i) - kernel[i];
    require(kernel[i] > 0 && output[i] > 0 && output[i] - 1 <= room, "windows that fit");
    const Lazy sample = narrow(widen(samples), 2, axes == 2 ? 1 - i : i, 1);
    const Lazy pitch = constant(room, sample.dtype()) / std::max<int64_t>(output[i] - 1, 1);
    const Lazy window = iota({output[i]}, 0, sample.dtype());
    const Lazy start = ((window + sample) * pitch).to(c10::kInt) - (sample * pitch).to(c10::kInt);
    places.push_back(unsqueeze(where(window == output[i] - 1, room, start), -1) +
                     iota({kernel[i]}, 0));
  }
  Lazies best = max_at(x, places);
  for (Lazy& part : best) part = given.rank() == x.rank() ? part : squeeze(part, 0);
  return best;
}

Lazy unpool(const Lazy& x, const Lazy& indices, IntArrayRef output) {
  const int64_t axes = std::ssize(output);
  require_images(x, axes);
  Shape shape(x.shape().slice(0, x.rank() - axes));
  shape.append(output.begin(), output.end());
  return spread(x, checked_positions(indices, c10::multiply_integers(output)), shape, axes,
                keep_new);
}

void lower_pools(Lowerings& ops, int64_t axes) {
  const auto name = [axes](const char* flat, const char* solid) {
    return axes == 2 ? flat : solid;
  };
  ops.add(name("max_pool2d_with_indices", "max_pool3d_with_indices"),
          [=](Arg x, IntList kernel, IntList stride, IntList padding, IntList dilation,
              bool ceil_mode) {
            return max_pool(x, PoolWindows(x, axes, kernel, stride, padding, dilation, ceil_mode));
          });
  ops.add(name("max_pool2d_with_indices_backward", "max_pool3d_with_indices_backward"),
          [=](Arg grad, Arg x, IntList kernel, IntList stride, IntList padding, IntList dilation,
              bool ceil_mode, Arg indices) {
            return max_pool_backward(
                grad, x, PoolWindows(x, axes, kernel, stride, padding, dilation, ceil_mode),
                indices);
          });
  ops.add(name("avg_pool2d", "avg_pool3d"), [=](Arg x, IntList kernel, IntList stride,
                                                IntList padding, bool ceil_mode, bool count_padding,
                                                std::optional<int64_t> divisor) {
    const PoolWindows pool(x, axes, kernel, stride, padding, {1}, ceil_mode);
    const Lazy sums = reduce_window(x.dtype() == c10::kLong ? x : widen(x), 0, pool.window, add_up);
    return (sums / window_counts(x, pool, count_padding, divisor)).to(x.dtype());
  });
  ops.add(name("avg_pool2d_backward", "avg_pool3d_backward"),
          [=](Arg grad, Arg x, IntList kernel, IntList stride, IntList padding, bool ceil_mode,
              bool count_padding, std::optional<int64_t> divisor) {
            const PoolWindows pool(x, axes, kernel, stride, padding, {1}, ceil_mode);
            return average_pool_backward(
                       widen(grad) / window_counts(x, pool, count_padding, divisor), x, pool)
                .to(x.dtype());
          });
  ops.add(name("_adaptive_avg_pool2d_backward", "_adaptive_avg_pool3d_backward"),
          [=](Arg grad, Arg x) {
            require(grad.rank() == x.rank(), "a gradient like the output");
            return apply_maps(grad, adaptive_windows(x, grad.shape().slice(x.rank() - axes)), true);
          });
  ops.add(name("adaptive_max_pool2d_backward", "adaptive_max_pool3d_backward"),
          [=](Arg grad, Like x, Arg indices) {
            return spread(grad, indices.to(c10::kInt), x.shape, axes, add_up);
          });
  ops.add(name("fractional_max_pool2d_backward", "fractional_max_pool3d_backward"),
          [=](Arg grad, Like x, Unused, Unused, Arg indices) {
            return spread(grad, indices.to(c10::kInt), x.shape, axes, add_up);
          });
}

}  // namespace

void lower_pooling(Lowerings& ops) {
  lower_pools(ops, 2);
  lower_pools(ops, 3);
  ops.add({"_adaptive_avg_pool2d", "_adaptive_avg_pool3d", "adaptive_avg_pool2d.out",
           "adaptive_avg_pool3d.out"},
          [](Arg x, IntList output) { return apply_maps(x, adaptive_windows(x, output)); });
  ops.add({"adaptive_max_pool2d", "adaptive_max_pool3d"}, adaptive_max_pool);
  ops.add({"fractional_max_pool2d", "fractional_max_pool3d"}, fractional_max_pool);
  ops.add("max_unpool2d", unpool);
  ops.add("max_unpool3d", [](Arg x, Arg indices, IntList output, Unused, Unused) {
    return unpool(x, indices, output);
  });
}

}  // namespace firesteel::detail::xla
