#include "firesteel/backends/xla/lazy/shape.h"

#include <c10/util/accumulate.h>

#include <algorithm>
#include <bit>
#include <numeric>

namespace firesteel::detail::xla {
namespace {

constexpr OpForm kReshape{"stablehlo.reshape"};
constexpr OpForm kTranspose{"stablehlo.transpose", "permutation = $array"};
constexpr OpForm kConcatenate{"stablehlo.concatenate", "dimension = $int : i64"};

bool made_by(const Lazy& x, const OpForm& form) { return x.node()->form.hash() == form.hash(); }
bool is_uniform(const Lazy& x) { return x.node()->kind == LazyNode::LazyKind::constant; }

Lazy uniform_with_shape(const Lazy& x, IntArrayRef shape) {
  const int64_t word = x.node()->words[0];
  return full(shape, holds_integer(x.dtype()) ? Scalar(word) : Scalar(std::bit_cast<double>(word)),
              x.dtype());
}

void require_one_each(const Lazy& x, size_t count) {
  require(count == x.shape().size(), "one entry for each dimension");
}

void require_distinct_dims(IntArrayRef dims, int64_t rank) {
  for (size_t i = 0; i < dims.size(); ++i) {
    require(dims[i] >= 0 && dims[i] < rank && std::count(dims.begin(), &dims[i], dims[i]) == 0,
            "distinct dimensions that the tensor has");
  }
}

// ATen stacks by joining the parts and then splitting that dimension. This is the dimension, if `x`
// was made so.
std::optional<int64_t> stacked_along(const Lazy& x) {
  if (!made_by(x, kReshape) || !made_by(x.node()->operands[0], kConcatenate)) return std::nullopt;
  const LazyNode& joined = *x.node()->operands[0].node();
  const int64_t dim = joined.words[1];
  if (dim >= x.rank() || x.size(dim) != std::ssize(joined.operands)) return std::nullopt;
  Shape each(x.shape());
  each.erase(each.begin() + dim);
  const auto fits = [&](const Lazy& part) { return part.shape() == IntArrayRef(each); };
  return std::ranges::all_of(joined.operands, fits) ? std::optional(dim) : std::nullopt;
}

}  // namespace

Shape dim_range(int64_t begin, int64_t end) {
  Shape dims(std::max<int64_t>(end - begin, 0));
  std::iota(dims.begin(), dims.end(), begin);
  return dims;
}

Lazy reshape(const Lazy& x, IntArrayRef shape) {
  if (x.shape() == shape) {
    return x;
  }
  if (const auto* const open = std::ranges::find(shape, -1); open != shape.end()) {
    const int64_t known = -c10::multiply_integers(shape);
    require(known > 0, "a size that can be inferred");
    Shape inferred(shape);
    inferred[open - shape.begin()] = x.numel() / known;
    return reshape(x, inferred);
  }
  require(c10::multiply_integers(shape) == x.numel(), "a shape with as many elements");
  if (is_uniform(x)) {
    return uniform_with_shape(x, shape);
  }
  return made_by(x, kReshape) ? reshape(x.node()->operands[0], shape)
                              : emit(kReshape, x, x.dtype(), shape);
}

Lazy before_reshape(const Lazy& x) { return made_by(x, kReshape) ? x.node()->operands[0] : x; }

std::pair<Lazy, Shape> before_permute(const Lazy& x) {
  if (!made_by(x, kTranspose)) return {x, dim_range(0, x.rank())};
  return {x.node()->operands[0], Shape(IntArrayRef(x.node()->words).slice(1))};
}

Lazy flatten(const Lazy& x) { return reshape(x, {x.numel()}); }

Lazy unsqueeze(const Lazy& x, int64_t dim) {
  Shape shape(x.shape());
  shape.insert(shape.begin() + wrap_dim(dim, x.rank() + 1), 1);
  return reshape(x, shape);
}

Lazy squeeze(const Lazy& x, int64_t dim) {
  require(x.size(dim) == 1, "a dimension of size 1");
  Shape shape(x.shape());
  shape.erase(shape.begin() + wrap_dim(dim, x.rank()));
  return reshape(x, shape);
}

Lazy permute(const Lazy& x, IntArrayRef order) {
  require_one_each(x, order.size());
  require_distinct_dims(order, x.rank());
  if (std::ranges::is_sorted(order)) {
    return x;
  }
  // The compiler then lays out each part where it is computed, and does not copy the whole.
  if (const auto dim = stacked_along(x)) {
    Lazies parts;
    for (const Lazy& part : before_reshape(x).node()->operands) {
      parts.push_back(permute(unsqueeze(part, *dim), order));
    }
    return concatenate(parts, std::ranges::find(order, *dim) - order.begin());
  }
  Shape mapped(order);
  if (made_by(x, kTranspose)) {
    for (int64_t& dim : mapped) {
      dim = x.node()->words[1 + dim];
    }
    return permute(x.node()->operands[0], mapped);
  }
  for (int64_t& dim : mapped) {
    dim = x.shape()[dim];
  }
  return is_uniform(x) ? uniform_with_shape(x, mapped)
                       : emit(kTranspose, x, x.dtype(), mapped, {order});
}

Lazy transpose(const Lazy& x, int64_t a, int64_t b) {
  a = wrap_dim(a, x.rank());
  b = wrap_dim(b, x.rank());
  if (a == b) {
    return x;
  }
  Shape order = dim_range(0, x.rank());
  std::swap(order[a], order[b]);
  return permute(x, order);
}

Lazy move_dim(const Lazy& x, int64_t from, int64_t to) {
  from = wrap_dim(from, x.rank());
  to = wrap_dim(to, x.rank());
  if (from == to) {
    return x;
  }
  Shape order = dim_range(0, x.rank());
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return permute(x, order);
}

Lazy broadcast_to(const Lazy& x, IntArrayRef shape) {
  if (x.shape() == shape) {
    return x;
  }
  const auto rank = static_cast<int64_t>(shape.size());
  require(x.rank() <= rank, "shapes that broadcast");
  return broadcast_in_dim(x, shape, dim_range(rank - x.rank(), rank));
}

Lazy broadcast_in_dim(const Lazy& x, IntArrayRef shape, IntArrayRef dims) {
  require_one_each(x, dims.size());
  require_distinct_dims(dims, static_cast<int64_t>(shape.size()));
  for (size_t i = 0; i < dims.size(); ++i) {
    require(x.shape()[i] == 1 || x.shape()[i] == shape[dims[i]], "shapes that broadcast");
  }
  if (is_uniform(x)) {
    return uniform_with_shape(x, shape);
  }
  if (c10::multiply_integers(shape) == x.numel() && std::ranges::is_sorted(dims)) {
    return reshape(x, shape);
  }
  return emit({"stablehlo.broadcast_in_dim", "broadcast_dimensions = $array"}, x, x.dtype(), shape,
              {dims});
}

Lazy slice(const Lazy& x, IntArrayRef starts, IntArrayRef ends, IntArrayRef steps) {
  const Shape strides = steps.empty() ? Shape(x.rank(), 1) : Shape(steps);
  require_one_each(x, starts.size());
  require_one_each(x, ends.size());
  require_one_each(x, strides.size());
  Shape shape;
  for (size_t i = 0; i < starts.size(); ++i) {
    require(starts[i] >= 0 && starts[i] <= ends[i] && ends[i] <= x.shape()[i] && strides[i] > 0,
            "a slice inside the tensor");
    shape.push_back((ends[i] - starts[i] + strides[i] - 1) / strides[i]);
  }
  if (x.shape() == IntArrayRef(shape)) {
    return x;
  }
  if (is_uniform(x)) {
    return uniform_with_shape(x, shape);
  }
  return emit(
      {"stablehlo.slice", "start_indices = $array, limit_indices = $array, strides = $array"}, x,
      x.dtype(), shape, {starts, ends, strides});
}

Lazy narrow(const Lazy& x, int64_t dim, int64_t start, int64_t length) {
  require(x.rank() > 0, "at least one dimension");
  dim = wrap_dim(dim, x.rank());
  Shape starts(x.rank(), 0);
  Shape ends(x.shape());
  starts[dim] = start;
  ends[dim] = start + length;
  return slice(x, starts, ends);
}

Lazy select(const Lazy& x, int64_t dim, int64_t index) {
  return squeeze(narrow(x, dim, index < 0 ? index + x.size(dim) : index, 1), dim);
}

Lazy dynamic_slice(const Lazy& x, LazyList starts, IntArrayRef sizes) {
  require_one_each(x, starts.size());
  require_one_each(x, sizes.size());
  require(std::ranges::equal(sizes, x.shape(), std::less_equal<>()), "a slice inside the tensor");
  Lazies operands{x};
  operands.insert(operands.end(), starts.begin(), starts.end());
  return emit({"stablehlo.dynamic_slice", "slice_sizes = $array"}, operands, x.dtype(), sizes,
              {sizes});
}

Lazy dynamic_update_slice(const Lazy& x, const Lazy& update, LazyList starts) {
  require_one_each(x, starts.size());
  require(update.dtype() == x.dtype(), "operands of one dtype");
  require(std::ranges::equal(update.shape(), x.shape(), std::less_equal<>()),
          "a slice inside the tensor");
  if (update.shape() == x.shape()) {
    return update;
  }
  if (update.numel() == 0) {
    return x;
  }
  Lazies operands{x, update};
  operands.insert(operands.end(), starts.begin(), starts.end());
  return emit("stablehlo.dynamic_update_slice", operands, x.dtype(), x.shape());
}

Lazy concatenate(LazyList parts, int64_t dim) {
  require(!parts.empty() && parts.front().rank() > 0, "tensors with a dimension to join");
  const Lazy& first = parts.front();
  dim = wrap_dim(dim, first.rank());
  Shape shape(first.shape());
  int64_t length = 0;
  Lazies filled;
  for (const Lazy& part : parts) {
    shape[dim] = part.size(dim);
    require(part.dtype() == first.dtype() && part.shape() == IntArrayRef(shape),
            "tensors that differ only in the joined dimension");
    length += shape[dim];
    if (shape[dim] > 0) {
      filled.push_back(part);
    }
  }
  if (filled.size() == 1) {
    return filled.front();
  }
  shape[dim] = length;
  return emit(kConcatenate, filled, first.dtype(), shape, {dim});
}

Lazy stack(LazyList parts, int64_t dim) {
  Lazies widened;
  for (const Lazy& part : parts) {
    widened.push_back(unsqueeze(part, dim));
  }
  return concatenate(widened, dim);
}

Lazy reverse(const Lazy& x, IntArrayRef dims) {
  require_distinct_dims(dims, x.rank());
  if (dims.empty()) {
    return x;
  }
  return emit({"stablehlo.reverse", "dimensions = $array"}, x, x.dtype(), x.shape(), {dims});
}

Lazy pad(const Lazy& x, const LazyOrNumber& padding, IntArrayRef low, IntArrayRef high,
         IntArrayRef interior) {
  static constexpr OpForm kPad{
      "stablehlo.pad",
      "edge_padding_low = $array, edge_padding_high = $array, interior_padding = $array"};
  const Shape gaps = interior.empty() ? Shape(x.rank(), 0) : Shape(interior);
  require_one_each(x, low.size());
  require_one_each(x, high.size());
  require_one_each(x, gaps.size());
  Shape shape(x.shape());
  bool changes = false;
  for (size_t i = 0; i < shape.size(); ++i) {
    require(gaps[i] >= 0, "interior padding that is not negative");
    shape[i] += low[i] + high[i] + std::max<int64_t>(shape[i] - 1, 0) * gaps[i];
    changes = changes || low[i] != 0 || high[i] != 0 || gaps[i] != 0;
  }
  if (!changes) {
    return x;
  }
  const Lazy filler = reshape(padding.as(x.dtype()), {});
  return x.numel() == 0 ? broadcast_to(filler, shape)
                        : emit(kPad, {x, filler}, x.dtype(), shape, {low, high, gaps});
}

Lazy pad_dim(const Lazy& x, const LazyOrNumber& padding, int64_t dim, int64_t low, int64_t high) {
  require(x.rank() > 0, "at least one dimension");
  dim = wrap_dim(dim, x.rank());
  Shape lows(x.rank(), 0);
  Shape highs(x.rank(), 0);
  lows[dim] = low;
  highs[dim] = high;
  return pad(x, padding, lows, highs);
}

}  // namespace firesteel::detail::xla
