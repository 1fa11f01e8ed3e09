#include <algorithm>

#include "firesteel/backends/xla/ops/support/families.h"

namespace firesteel::detail::xla {
namespace {

Lazy join(Promotables tensors, int64_t dim) {
  require(!tensors.empty(), "tensors to join");
  const ScalarType dtype = result_type(tensors);
  Lazies parts;
  for (const Promotable& tensor : tensors) {
    // PyTorch lets an empty vector stand for no tensor, whatever the others' shapes.
    Lazy part = tensor.to(dtype);
    if (part.rank() != 1 || part.numel() > 0) parts.push_back(std::move(part));
  }
  return parts.empty() ? zeros({0}, dtype) : concatenate(parts, dim);
}

Lazy rolled(const Lazy& x, int64_t shift, int64_t dim) {
  const int64_t size = x.size(dim);
  if (x.numel() == 0) return x;
  // The shift is an input, as in a ring buffer it differs in every step.
  Lazies starts(x.rank(), constant(0, c10::kInt));
  starts[wrap_dim(dim, x.rank())] = input(size - (shift % size + size) % size, c10::kInt);
  return dynamic_slice(concatenate({x, x}, dim), starts, x.shape());
}

Lazy triangle(const Lazy& x, int64_t diagonal, bool lower) {
  const Shape matrix{x.size(-2), x.size(-1)};
  const Lazy distance = iota(matrix, 1) - iota(matrix, 0);
  const Scalar border = std::clamp(diagonal, -matrix[0], matrix[1]);
  return where(lower ? distance <= border : distance >= border, x, 0);
}

Lazy tiled(const Lazy& x, IntArrayRef repeats) {
  const int64_t added = std::ssize(repeats) - x.rank();
  require(added >= 0, "a count for each dimension");
  Shape spread;
  Shape own_dims;
  Shape joined;
  for (int64_t dim = 0; dim < std::ssize(repeats); ++dim) {
    const int64_t size = dim < added ? 1 : x.size(dim - added);
    spread.append({repeats[dim], size});
    if (dim >= added) own_dims.push_back(2 * dim + 1);
    joined.push_back(repeats[dim] * size);
  }
  return reshape(broadcast_in_dim(x, spread, own_dims), joined);
}

Lazy padded(const Lazy& x, IntArrayRef edges, const Promotable& value) {
  const int64_t padded_dims = std::ssize(edges) / 2;
  require(edges.size() % 2 == 0 && padded_dims <= x.rank(), "two edges for each last dimension");
  Shape low(x.rank(), 0);
  Shape high(x.rank(), 0);
  for (int64_t i = 0; i < padded_dims; ++i) {
    const int64_t dim = x.rank() - 1 - i;
    low[dim] = edges[2 * i];
    high[dim] = edges[2 * i + 1];
    require(x.size(dim) + std::min<int64_t>(low[dim], 0) + std::min<int64_t>(high[dim], 0) >= 0,
            "no more cropped than there is");
  }
  return pad(x, stored_as(value, x.dtype()), low, high);
}

// `x` `[..., C, H, W]`, with those three split into `parts`, put in `order` and joined to `last`.
Lazy regrouped(const Lazy& x, IntArrayRef parts, IntArrayRef order, IntArrayRef last) {
  Shape shape(x.shape().slice(0, x.rank() - 3));
  Shape split{c10::multiply_integers(shape)};
  split.append(parts.begin(), parts.end());
  shape.append(last.begin(), last.end());
  return reshape(permute(reshape(x, split), order), shape);
}

}  // namespace

void lower_layout(Lowerings& ops) {
  ops.add("cat", join);
  ops.add("repeat", tiled);
  ops.add("constant_pad_nd", padded);
  ops.add("flip",
          [](Arg x, IntList dims) { return dims.empty() ? x : reverse(x, reduced_dims(x, dims)); });
  ops.add("roll", [](Arg x, IntList shifts, IntList dims) {
    if (dims.empty() && shifts.size() == 1)
      return reshape(rolled(flatten(x), shifts[0], 0), x.shape());
    require(!shifts.empty() && shifts.size() == dims.size(), "one shift for each dimension");
    Lazy result = x;
    for (size_t i = 0; i < dims.size(); ++i) result = rolled(result, shifts[i], dims[i]);
    return result;
  });
  ops.add("tril", [](Arg x, int64_t diagonal) { return triangle(x, diagonal, true); });
  ops.add("triu", [](Arg x, int64_t diagonal) { return triangle(x, diagonal, false); });
  ops.add("narrow_copy", [](Arg x, int64_t dim, int64_t start, int64_t length) {
    return narrow(x, dim, start < 0 ? start + x.size(dim) : start, length);
  });
  ops.add("pixel_shuffle", [](Arg x, int64_t r) {
    require(r > 0 && x.size(-3) % (r * r) == 0, "channels that the factor divides");
    const int64_t channels = x.size(-3) / (r * r);
    return regrouped(x, {channels, r, r, x.size(-2), x.size(-1)}, {0, 1, 4, 2, 5, 3},
                     {channels, x.size(-2) * r, x.size(-1) * r});
  });
  ops.add("pixel_unshuffle", [](Arg x, int64_t r) {
    require(r > 0 && x.size(-2) % r == 0 && x.size(-1) % r == 0, "sizes that the factor divides");
    return regrouped(x, {x.size(-3), x.size(-2) / r, r, x.size(-1) / r, r}, {0, 1, 3, 5, 2, 4},
                     {x.size(-3) * r * r, x.size(-2) / r, x.size(-1) / r});
  });
  ops.add("channel_shuffle", [](Arg x, int64_t groups) {
    require(x.rank() > 2 && groups > 0 && x.size(1) % groups == 0,
            "channels that the groups divide");
    const Shape split{x.size(0), groups, x.size(1) / groups, count_over(x, dim_range(2, x.rank()))};
    return reshape(transpose(reshape(x, split), 1, 2), x.shape());
  });
}

}  // namespace firesteel::detail::xla
