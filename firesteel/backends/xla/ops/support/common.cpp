#include "firesteel/backends/xla/ops/support/common.h"

#include <c10/core/DefaultDtype.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "firesteel/backends/xla/ops/support/positions.h"

namespace firesteel::detail::xla {

ScalarType at_least_floating(ScalarType dtype) {
  return c10::isFloatingType(dtype) ? dtype : c10::get_default_dtype_as_scalartype();
}

Value widen(const Value& x) {
  require(x.is_floating(), "a floating dtype");
  return to_opmath(x);
}

Value widen(const Input& input, ScalarType dtype) {
  return input.number() ? input.to(opmath(dtype)) : to_opmath(input.to(dtype));
}

void require_one_dtype(ValueList values) {
  for (const Value& value : values) {
    require(!value.defined() || value.dtype() == values[0].dtype(), "tensors of one dtype");
  }
}

Value stored_as(const Input& number, ScalarType dtype) {
  if (const auto given = number.number(); given && dtype != c10::kBool) {
    const double value = given->toDouble();
    if (c10::isFloatingType(dtype)) {
      const double most = dtype == c10::kHalf     ? 65504
                          : dtype == c10::kDouble ? kInfinity
                                                  : std::numeric_limits<float>::max();
      require(!std::isfinite(value) || std::abs(value) <= most, "a number that fits the dtype");
    } else {
      const auto most = static_cast<double>(highest(dtype).node()->words[0]);
      require(value <= most && value >= -most - 1, "a number that fits the dtype");
    }
  }
  Value value = number.to(dtype);
  require(value.rank() == 0, "a value with no dimensions");
  return value;
}

Shape reduced_dims(const Value& x, IntArrayRef dims) {
  if (dims.empty()) return all_dims(x);
  Shape wrapped;
  for (const int64_t dim : dims) wrapped.push_back(wrap_dim(dim, x.rank()));
  std::ranges::sort(wrapped);
  require(std::ranges::adjacent_find(wrapped) == wrapped.end(), "distinct dimensions");
  return x.rank() == 0 ? Shape() : wrapped;
}

Shape all_dims_but(const Value& x, int64_t dim) {
  Shape dims = all_dims(x);
  dims.erase(dims.begin() + wrap_dim(dim, x.rank()));
  return dims;
}

int64_t count_over(const Value& x, IntArrayRef dims) {
  int64_t count = 1;
  for (const int64_t dim : dims) count *= x.size(dim);
  return count;
}

Value mean_over(const Value& x, IntArrayRef dims, bool keepdim) {
  return reduce_sum(x, dims, keepdim) / count_over(x, dims);
}

Value along(const Value& vector, int64_t dim, int64_t rank) {
  Shape shape(rank, 1);
  shape[dim] = vector.numel();
  return reshape(vector, shape);
}

Value is_negative(const Value& x) {
  if (!x.is_floating()) return x.is_bool() ? zeros_like(x) : x < 0;
  // A TPU cannot look at a double's bits, and the conversion keeps the sign.
  return bitcast(x.to(c10::kFloat), c10::kInt) < 0;
}

Value copy_sign(const Value& magnitude, const Value& sign_of) {
  return where(is_negative(sign_of), -abs(magnitude), abs(magnitude));
}

Value log_add_exp(const Value& a, const Value& b) {
  return where(is_inf(a) & (a == b), a, maximum(a, b) + log1p(exp(-abs(a - b))));
}

Value softplus(const Value& x) { return maximum(x, 0) + log1p(exp(-abs(x))); }

Value vector_norm(const Value& x, double p, IntArrayRef dims, bool keepdim) {
  if (p == 2) return sqrt(reduce_sum(x * x, dims, keepdim));
  if (p == 1) return reduce_sum(abs(x), dims, keepdim);
  if (p == 0) return reduce_sum((x != 0).to(x.dtype()), dims, keepdim);
  require((p > 0 && p < kInfinity) || count_over(x, dims) > 0, "elements to reduce");
  if (p == kInfinity) return reduce_max(abs(x), dims, keepdim);
  if (p == -kInfinity) return reduce_min(abs(x), dims, keepdim);
  return pow(reduce_sum(pow(abs(x), Scalar(p)), dims, keepdim), Scalar(1 / p));
}

Value scan(const Value& x, const Operand& initial, int64_t dim, Combiner combine) {
  dim = wrap_dim(dim, x.rank());
  if (x.rank() == 0 || x.numel() == 0 || x.size(dim) == 1) return x;
  Window window{.sizes = Shape(x.rank(), 1), .padding_low = Shape(x.rank(), 0)};
  window.sizes[dim] = x.size(dim);
  window.padding_low[dim] = x.size(dim) - 1;
  return reduce_window(x, initial, window, combine);
}

Value cumulative_sum(const Value& x, int64_t dim) {
  return scan(x, 0, dim, [](const Value& a, const Value& b) { return a + b; });
}

Values extreme_along(const Value& x, int64_t dim, bool greatest, bool keepdim) {
  const Shape dims = reduced_dims(x, dim);
  require(count_over(x, dims) > 0, "elements to reduce");
  const Value best = (greatest ? reduce_max : reduce_min)(x, dims, /*keepdim=*/true);
  const ScalarType index = index_dtype(count_over(x, dims));
  const Value places = where((x == best) | is_nan(x), iota(x.shape(), dim, index), highest(index));
  const Value first = reduce_min(places, dims, keepdim);
  return {reshape(best, first.shape()), first.to(c10::kLong)};
}

Values sort_along(const Value& x, int64_t dim, bool descending) {
  wrap_dim(dim, x.rank());
  if (x.numel() == 0) return {x, zeros(x.shape(), c10::kInt)};
  return sort({x, iota(x.shape(), dim)}, dim, [&](const Values& a, const Values& b) {
    const Value& low = descending ? b[0] : a[0];
    const Value& high = descending ? a[0] : b[0];
    return (low < high) | (is_nan(high) & ~is_nan(low));
  });
}

Value rank_in(const Value& sorted, const Value& values, bool right) {
  const int64_t length = sorted.size(-1);
  Value count = zeros(values.shape(), c10::kInt);
  for (auto step = static_cast<int64_t>(std::bit_floor<uint64_t>(length)); step > 0; step /= 2) {
    const Value probe = take_along(sorted, sorted.rank() - 1, minimum(count + step, length) - 1);
    const Value is_past = right ? probe > values : probe >= values;
    count = where(is_past | (count + step > length), count, count + step);
  }
  return count;
}

}  // namespace firesteel::detail::xla
