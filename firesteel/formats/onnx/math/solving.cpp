// Inverses, linear systems and determinants. ONNX has an operator only for the last.

#include <algorithm>

#include "firesteel/formats/onnx/math/families.h"
#include "firesteel/formats/onnx/math/functions.h"
#include "firesteel/formats/onnx/math/reducing.h"

namespace firesteel::detail::onnx::math {
namespace {

// Gauss-Jordan elimination, which makes the left square of each matrix diagonal. Of two rows that
// are swapped, one is negated, so the determinant stays.
Wire eliminate(const Wire& matrices) {
  const Wire count = size_of(matrices, -2);
  const Wire rows = unsqueeze(iota(count), {1});
  const Wire columns = iota(size_of(matrices, -1));
  return for_each_index(count, matrices, [&](const Wire& x, const Wire& index) {
    const Wire k = int_list({index});
    const Wire best = arg_extreme(where(less(rows, k), -1, abs(take(x, -1, k))), -2, true, true);
    const Wire top = op("GatherElements", {x, expand(best, shape_of(columns))}, {{"axis", -2}});
    const Wire swapped = where(equal(rows, best), -take(x, -2, k), x);
    const Wire pivot = take(top, -1, k);
    const Wire factors = where(equal(pivot, 0), 0, take(swapped, -1, k) / pivot);
    return where(equal(rows, k), top, where(equal(columns, k), 0, swapped - factors * top));
  });
}

// The diagonal of each matrix, as a column.
Wire pivots_of(const Wire& eliminated) {
  const Wire rows = unsqueeze(iota(size_of(eliminated, -2)), {1});
  const Wire places = expand(rows, int_list({shape_of(eliminated, 0, -1), 1}));
  return op("GatherElements", {eliminated, places}, {{"axis", -1}});
}

Wire solve(const Wire& a, const Wire& b) {
  const auto batched = [](const Wire& x, const Wire& like) {
    return expand(x, int_list({shape_of(like, 0, -2), 1, 1}));
  };
  const Wire eliminated = eliminate(concat({batched(a, b), batched(b, a)}, -1));
  const Wire pivots = pivots_of(eliminated);
  const Wire is_regular = logical_not(any(equal(pivots, 0), all_dims(pivots)));
  return slice(eliminated, -1, size_of(a, -1), kToEnd) /
         guarded(pivots, is_regular, "the model inverts a singular matrix");
}

Wire solve_system(const OpCall& call) {
  const Wire a = call.flag("left") ? call.self() : transpose(call.self(), -1, -2);
  const Wire b = call.tensor("B");
  if (!call.flag("left")) return transpose(solve(a, transpose(b, -1, -2)), -1, -2);
  // B holds vectors if its shape is that of A without the last dim.
  const bool has_vectors = call.result_rank() < std::max<int64_t>(a.rank(), 2);
  const auto may_equal = [](int64_t x, int64_t y) { return x == y || std::min(x, y) == kDynamic; };
  if (b.rank() > 1 && b.rank() == a.rank() - 1 && !(a.has_fixed_sizes() && b.has_fixed_sizes()) &&
      !has_vectors &&
      std::equal(b.sizes().begin(), b.sizes().end(), a.sizes().begin(), may_equal)) {
    refuse("at some sizes it would read B as a batch of vectors; give B as many dims as A has");
  }
  return has_vectors ? squeeze(solve(a, unsqueeze(b, {-1})), {-1}) : solve(a, b);
}

// The sign of the determinant, and the logarithm of its size.
Wires log_determinant(const OpCall& call) {
  const Wire pivots = pivots_of(eliminate(call.self()));
  const Over both{{-2, -1}};
  return {reduce("ReduceProd", op("Sign", {pivots}), both), sum(log(abs(pivots)), both)};
}

}  // namespace

void add_solving_rules(RuleTable& rules) {
  using Call = const OpCall&;
  rules.add("inverse linalg_inv", [](Call call) {
    const Wire x = call.self();
    const Wire places = iota(size_of(x, -1));
    return solve(x, cast(equal(unsqueeze(places, {1}), places), x.dtype()));
  });
  rules.add("linalg_solve", solve_system);
  rules.add("det linalg_det", [](Call call) {
    if (call.result_dtype() == at::kFloat) return op("Det", {call.self()});
    return reduce("ReduceProd", pivots_of(eliminate(call.self())), {{-2, -1}});
  });
  rules.add("slogdet linalg_slogdet", log_determinant);
  rules.add("logdet", [](Call call) {
    const Wires parts = log_determinant(call);
    return where(less(parts[0], 0), kNan, parts[1]);
  });
}

}  // namespace firesteel::detail::onnx::math
