#include "firesteel/backends/xla/ops/support/common.h"

#include <c10/core/DefaultDtype.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "firesteel/backends/xla/ops/support/positions.h"
#include "firesteel/backends/xla/runtime/client.h"

namespace firesteel::detail::xla {
namespace {

// Unsigned integers in the order of the floats `x`. The two zeros are equal, and NaN is greatest.
Lazy sort_keys(const Lazy& x) {
  constexpr int64_t kSignBit = int64_t{1} << 31;
  const Lazy bits = bitcast(x, c10::kUInt32);
  const Lazy keys = where(x == 0, kSignBit, where(bits < kSignBit, bits | kSignBit, ~bits));
  return where(is_nan(x), 2 * kSignBit - 1, keys);
}

}  // namespace

ScalarType at_least_floating(ScalarType dtype) {
  return c10::isFloatingType(dtype) ? dtype : c10::get_default_dtype_as_scalartype();
}

Lazy widen(const Lazy& x) {
  require(x.is_floating(), "a floating dtype");
  return to_opmath(x);
}

Lazy widen(const Promotable& input, ScalarType dtype) {
  return input.number() ? input.to(opmath(dtype)) : to_opmath(input.to(dtype));
}

void require_one_dtype(LazyList values) {
  for (const Lazy& value : values) {
    require(!value.defined() || value.dtype() == values[0].dtype(), "tensors of one dtype");
  }
}

Lazy stored_as(const Promotable& number, ScalarType dtype) {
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
  Lazy value = number.to(dtype);
  require(value.rank() == 0, "a value with no dimensions");
  return value;
}

Shape reduced_dims(const Lazy& x, IntArrayRef dims) {
  if (dims.empty()) return all_dims(x);
  Shape wrapped;
  for (const int64_t dim : dims) wrapped.push_back(wrap_dim(dim, x.rank()));
  std::ranges::sort(wrapped);
  require(std::ranges::adjacent_find(wrapped) == wrapped.end(), "distinct dimensions");
  return x.rank() == 0 ? Shape() : wrapped;
}

Shape all_dims_but(const Lazy& x, int64_t dim) {
  Shape dims = all_dims(x);
  dims.erase(dims.begin() + wrap_dim(dim, x.rank()));
  return dims;
}

int64_t count_over(const Lazy& x, IntArrayRef dims) {
  int64_t count = 1;
  for (const int64_t dim : dims) count *= x.size(dim);
  return count;
}

Lazy mean_over(const Lazy& x, IntArrayRef dims, bool keepdim) {
  return reduce_sum(x, dims, keepdim) / count_over(x, dims);
}

Lazy along(const Lazy& vector, int64_t dim, int64_t rank) {
  Shape shape(rank, 1);
  shape[dim] = vector.numel();
  return reshape(vector, shape);
}

Lazy is_negative(const Lazy& x) {
  if (!x.is_floating()) return x.is_bool() ? zeros_like(x) : x < 0;
  // A TPU cannot look at a double's bits, and the conversion keeps the sign.
  return bitcast(x.to(c10::kFloat), c10::kInt) < 0;
}

Lazy copy_sign(const Lazy& magnitude, const Lazy& sign_of) {
  return where(is_negative(sign_of), -abs(magnitude), abs(magnitude));
}

Lazy log_add_exp(const Lazy& a, const Lazy& b) {
  return where(is_inf(a) & (a == b), a, maximum(a, b) + log1p(exp(-abs(a - b))));
}

Lazy softplus(const Lazy& x) { return maximum(x, 0) + log1p(exp(-abs(x))); }

Lazy vector_norm(const Lazy& x, double p, IntArrayRef dims, bool keepdim) {
  if (p == 2) return sqrt(reduce_sum(x * x, dims, keepdim));
  if (p == 1) return reduce_sum(abs(x), dims, keepdim);
  if (p == 0) return reduce_sum((x != 0).to(x.dtype()), dims, keepdim);
  require((p > 0 && p < kInfinity) || count_over(x, dims) > 0, "elements to reduce");
  if (p == kInfinity) return reduce_max(abs(x), dims, keepdim);
  if (p == -kInfinity) return reduce_min(abs(x), dims, keepdim);
  return pow(reduce_sum(pow(abs(x), Scalar(p)), dims, keepdim), Scalar(1 / p));
}

Lazy scan(const Lazy& x, const LazyOrNumber& initial, int64_t dim, Combiner combine) {
  dim = wrap_dim(dim, x.rank());
  if (x.rank() == 0 || x.numel() == 0 || x.size(dim) == 1) return x;
  SlidingWindow window{.sizes = Shape(x.rank(), 1), .padding_low = Shape(x.rank(), 0)};
  window.sizes[dim] = x.size(dim);
  window.padding_low[dim] = x.size(dim) - 1;
  return reduce_window(x, initial, window, combine);
}

Lazy cumulative_sum(const Lazy& x, int64_t dim) {
  return scan(x, 0, dim, [](const Lazy& a, const Lazy& b) { return a + b; });
}

Lazies extreme_along(const Lazy& x, int64_t dim, bool greatest, bool keepdim) {
  const Shape dims = reduced_dims(x, dim);
  require(count_over(x, dims) > 0, "elements to reduce");
  const Lazy best = (greatest ? reduce_max : reduce_min)(x, dims, /*keepdim=*/true);
  const ScalarType index = index_dtype(count_over(x, dims));
  const Lazy places = where((x == best) | is_nan(x), iota(x.shape(), dim, index), highest(index));
  const Lazy first = reduce_min(places, dims, keepdim);
  return {reshape(best, first.shape()), first.to(c10::kLong)};
}

Lazies sort_along(const Lazy& x, int64_t dim, bool descending) {
  dim = wrap_dim(dim, x.rank());
  if (x.numel() == 0) return {x, zeros(x.shape(), c10::kInt)};
  // XLA takes a GPU's radix sort only if the order is one plain comparison.
  if (is_gpu() && x.rank() > 0 && opmath(x.dtype()) == c10::kFloat) {
    const Lazy keys = sort_keys(widen(x));
    const Lazy places = sort({descending ? ~keys : keys, iota(x.shape(), dim)}, dim,
                             [](const Lazies& a, const Lazies& b) { return a[0] < b[0]; })[1];
    return {take_along(x, dim, places), places};
  }
  return sort({x, iota(x.shape(), dim)}, dim, [&](const Lazies& a, const Lazies& b) {
    const Lazy& low = descending ? b[0] : a[0];
    const Lazy& high = descending ? a[0] : b[0];
    return (low < high) | (is_nan(high) & ~is_nan(low));
  });
}

Lazy rank_in(const Lazy& sorted, const Lazy& values, bool right) {
  const int64_t length = sorted.size(-1);
  Lazy count = zeros(values.shape(), c10::kInt);
  for (auto step = static_cast<int64_t>(std::bit_floor<uint64_t>(length)); step > 0; step /= 2) {
    const Lazy probe = take_along(sorted, sorted.rank() - 1, minimum(count + step, length) - 1);
    const Lazy is_past = right ? probe > values : probe >= values;
    count = where(is_past | (count + step > length), count, count + step);
  }
  return count;
}

}  // namespace firesteel::detail::xla
