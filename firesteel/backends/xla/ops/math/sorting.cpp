#include "firesteel/backends/xla/ops/support/families.h"
#include "firesteel/backends/xla/ops/support/positions.h"

namespace firesteel::detail::xla {
namespace {

// The element at `rank` of each slice in order, and its position. `rank` keeps the dimension.
Lazies ranked(const Lazy& x, int64_t dim, const Lazy& rank, bool keepdim) {
  Lazies picked;
  for (const Lazy& sorted : sort_along(at_least_1d(x), dim, false)) {
    const Lazy one = take_along(sorted, dim, rank);
    picked.push_back(keepdim && x.rank() > 0 ? one : squeeze(one, dim));
  }
  return {picked[0], picked[1].to(c10::kLong)};
}

Lazy count_along(const Lazy& flags, int64_t dim) {
  return reduce_sum(at_least_1d(flags).to(c10::kInt), {dim}, true);
}

Lazies median_along(const Lazy& x, int64_t dim, bool keepdim, bool skip_nan) {
  dim = wrap_dim(dim, x.rank());
  require(at_least_1d(x).size(dim) > 0 && !x.is_bool(), "numbers to choose from");
  const Lazy numbers = count_along(~is_nan(x), dim);
  const Lazy middle = maximum(numbers - 1, 0) / 2;
  return ranked(x, dim, skip_nan ? middle : where(count_along(is_nan(x), dim) > 0, numbers, middle),
                keepdim);
}

// The least of the commonest values, at its last position.
Lazies mode_along(const Lazy& x, int64_t dim, bool keepdim) {
  dim = wrap_dim(dim, x.rank());
  const Lazy sorted = sort_along(at_least_1d(x), dim, false)[0];
  require(sorted.size(dim) > 0, "elements to choose from");
  const Lazy place = iota(sorted.shape(), dim);
  const Lazy starts_run = sorted != pad_dim(sorted, 0, dim, 1, -1);
  const Lazy run_start =
      scan(where(starts_run, place, 0), 0, dim, [](Arg a, Arg b) { return maximum(a, b); });
  return ranked(x, dim, extreme_along(place - run_start, dim, true, true)[1], keepdim);
}

Lazy search(const Promotable& sequence, const Promotable& wanted, bool as_int32, bool right,
            const Lazy& sorter) {
  const ScalarType dtype = result_type({sequence, wanted});
  Lazy sorted = sequence.to(dtype);
  const Lazy values = wanted.to(dtype);
  require(sorted.rank() == 1 || (sorted.rank() > 1 && sorted.rank() == values.rank() &&
                                 sorted.shape().slice(0, sorted.rank() - 1) ==
                                     values.shape().slice(0, values.rank() - 1)),
          "one sequence, or one for each row of the values");
  if (sorter.defined()) {
    require(sorter.shape() == sorted.shape() && sorter.dtype() == c10::kLong, "a sorter that fits");
    sorted = take_along(sorted, sorted.rank() - 1, checked_positions(sorter, sorted.size(-1)));
  }
  const Lazy ranks = rank_in(sorted, sorted.rank() == 1 ? flatten(values) : values, right);
  return reshape(ranks, values.shape()).to(as_int32 ? c10::kInt : c10::kLong);
}

Lazy histogram(const Lazy& x, int64_t bins, const Scalar& from, const Scalar& to) {
  require(bins > 0 && from.toDouble() <= to.toDouble() &&
              std::isfinite(to.toDouble() - from.toDouble()),
          "bins over a finite range");
  const Lazy all = flatten(widen(x));
  const bool from_data = from.toDouble() == to.toDouble() && all.numel() > 0;
  Lazy low = from_data ? reduce_min(all, {0}) : input(from, all.dtype());
  Lazy high = from_data ? reduce_max(all, {0}) : input(to, all.dtype());
  if (from_data) check_later(~is_finite(high - low), "finite values, or a range");
  const Lazy margin = (low == high).to(all.dtype());
  low = low - margin;
  high = high + margin;
  const Lazy bin = clamp(((all - low) * bins / (high - low)).to(c10::kInt), 0, bins - 1);
  const Lazy counted = ((all >= low) & (all <= high)).to(c10::kInt);
  return put_slices(zeros({bins}, c10::kInt), 0, bin, counted, add_up).to(x.dtype());
}

}  // namespace

void lower_sorting(Lowerings& ops) {
  ops.add("sort.stable", [](Arg x, Unused, int64_t dim, bool descending) {
    const Lazies sorted = sort_along(x, dim, descending);
    return Lazies{sorted[0], sorted[1].to(c10::kLong)};
  });
  ops.add("topk", [](Arg x, int64_t k, int64_t dim, bool largest, Unused) {
    require(!x.is_bool() && (x.rank() > 0 || k == 1), "numbers to choose from");
    Lazies best = sort_along(x, dim, largest);
    for (Lazy& part : best) part = x.rank() == 0 ? part : narrow(part, dim, 0, k);
    return Lazies{best[0], best[1].to(c10::kLong)};
  });
  ops.add("kthvalue", [](Arg x, int64_t k, int64_t dim, bool keepdim) {
    dim = wrap_dim(dim, x.rank());
    Shape shape(at_least_1d(x).shape());
    require(k >= 1 && k <= std::exchange(shape[dim], 1) && !x.is_bool(), "a k in range");
    return ranked(x, dim, broadcast_to(input(k - 1, c10::kInt), shape), keepdim);
  });
  for (const bool skip_nan : {false, true}) {
    ops.add(skip_nan ? "nanmedian" : "median",
            [=](Arg x) { return median_along(flatten(x), 0, false, skip_nan)[0]; });
    ops.add(skip_nan ? "nanmedian.dim" : "median.dim", [=](Arg x, int64_t dim, bool keepdim) {
      return median_along(x, dim, keepdim, skip_nan);
    });
  }
  ops.add("mode", mode_along);
  ops.add({"searchsorted.Tensor", "searchsorted.Scalar"},
          [](Promotable sequence, Promotable values, bool as_int32, bool right, MaybeText side,
             Arg sorter) {
            require(!side || side == "right" || (side == "left" && !right), "one known side");
            return search(sequence, values, as_int32, right || side == "right", sorter);
          });
  ops.add({"bucketize.Tensor", "bucketize.Scalar"},
          [](Promotable values, Promotable borders, bool as_int32, bool right) {
            require(borders.boxed().toTensor().dim() == 1, "one sequence of boundaries");
            return search(borders, values, as_int32, right, {});
          });
  ops.add("histc", histogram);
}

}  // namespace firesteel::detail::xla
