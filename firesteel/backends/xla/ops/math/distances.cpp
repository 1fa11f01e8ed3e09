#include "firesteel/backends/xla/ops/support/families.h"
#include "firesteel/backends/xla/ops/support/positions.h"

namespace firesteel::detail::xla {
namespace {

// The derivative of the norm of `difference` along its last dimension, times `grad`.
Lazy norm_backward(const Lazy& grad, const Lazy& difference, const Lazy& distance, double p) {
  const Lazy length = unsqueeze(distance, -1);
  const Lazy size = abs(difference);
  const Lazy slope = p == 0           ? zeros_like(size)
                     : p == kInfinity ? (size == length).to(size.dtype())
                                      : pow(size / length, Scalar(p - 1));
  return where(size == 0, 0, unsqueeze(grad, -1) * sign(difference) * slope);
}

Lazy all_differences(const Lazy& a, const Lazy& b) {
  require(a.size(-1) == b.size(-1) && a.dtype() == opmath(a.dtype()),
          "float or double rows of one length");
  return unsqueeze(widen(a), -2) - unsqueeze(b, -3);
}

// The first or the second row of each pair i < j.
Lazy pair_rows(int64_t count, bool second) {
  constexpr int64_t kMostRows = 2048;
  require(count <= kMostRows, "few enough rows to list their pairs");
  std::vector<int32_t> rows;
  for (int32_t i = 0; i < count; ++i) {
    for (int32_t j = i + 1; j < count; ++j) rows.push_back(second ? j : i);
  }
  return table({std::ssize(rows)}, rows);
}

Lazy pair_differences(const Lazy& x) {
  return take(widen(x), 0, pair_rows(x.size(0), false)) -
         take(widen(x), 0, pair_rows(x.size(0), true));
}

}  // namespace

void lower_distances(Lowerings& ops) {
  ops.add("_cdist_forward", [](Arg a, Arg b, double p, Unused) {
    require(p >= 0 && a.size(-1) > 0, "an order that is not negative");
    return vector_norm(all_differences(a, b), p, {-1}, false);
  });
  ops.add("_cdist_backward", [](Arg grad, Arg a, Arg b, double p, Arg distance) {
    return reduce_sum(norm_backward(grad, all_differences(a, b), distance, p), {-2});
  });
  ops.add("_pdist_forward", [](Arg x, double p) {
    require(x.size(1) > 0, "columns");
    return vector_norm(pair_differences(x), p, {-1}, false).to(x.dtype());
  });
  ops.add("_pdist_backward", [](Arg grad, Arg x, double p, Arg distance) {
    const Lazy slopes = norm_backward(grad, pair_differences(x), distance, p);
    const Lazy firsts = put_slices(zeros_like(x), 0, pair_rows(x.size(0), false), slopes, add_up);
    return put_slices(firsts, 0, pair_rows(x.size(0), true), -slopes, add_up);
  });
  ops.add("renorm", [](Arg x, Number p, int64_t dim, Number limit) {
    require(x.rank() > 1 && p.toDouble() > 0 && limit.toDouble() >= 0,
            "slices, and a positive order");
    const Lazy length = vector_norm(widen(x), p.toDouble(), all_dims_but(x, dim), true);
    return (widen(x) * where(length > limit, limit / (length + 1e-7), 1)).to(x.dtype());
  });
}

}  // namespace firesteel::detail::xla
