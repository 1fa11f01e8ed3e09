#include "firesteel/xla/ops/families.h"

namespace firesteel::detail::xla {
namespace {

// `a` `[..., n, k]` times `b` `[..., k, m]`, in the dtype that PyTorch accumulates in.
Value multiply(const Value& a, const Value& b, int64_t rank) {
  require(a.rank() == rank && b.rank() == rank && !a.is_bool(), "matrices of numbers");
  const Shape batch = dim_range(0, rank - 2);
  // A TPU has no matrix product of 64-bit integers.
  if (a.dtype() == c10::kLong) {
    require(
        a.size(-1) == b.size(-2) && a.shape().slice(0, rank - 2) == b.shape().slice(0, rank - 2),
        "shapes that can be multiplied");
    return reduce_sum(unsqueeze(a, -1) * unsqueeze(b, -3), {-2});
  }
  return dot_general(a, b, {batch, batch, {rank - 1}, {rank - 2}}, opmath(a.dtype()));
}

// beta * x + alpha * product. With a beta of 0, not even NaN in `x` counts.
Value blend(const Value& x, const Value& product, const Scalar& beta, const Scalar& alpha,
            ScalarType dtype) {
  require(x.dtype() == dtype, "tensors of one dtype");
  const auto scaled = [](const Value& term, const Scalar& factor) {
    return factor.toDouble() == 1 ? term : term * factor;
  };
  const Value start = broadcast_to(to_opmath(x), product.shape());
  const Value term = scaled(product, alpha);
  return (beta.toDouble() == 0 ? term : scaled(start, beta) + term).to(dtype);
}

Value solve_triangle(const Value& a, const Value& b, bool left, bool upper, bool unit,
                     bool transposed) {
  static constexpr OpForm kForm{"stablehlo.triangular_solve",
                                "left_side = $bool, lower = $bool, unit_diagonal = $bool, "
                                "transpose_a = #stablehlo<transpose $(NO_TRANSPOSE|TRANSPOSE)>"};
  require(a.dtype() == b.dtype() && a.is_floating() && a.dtype() == opmath(a.dtype()),
          "float or double");
  require(a.size(-1) == a.size(-2) && a.size(-1) == b.size(left ? -2 : -1),
          "a square matrix that fits");
  const Shape batch =
      broadcast_shapes(a.shape().slice(0, a.rank() - 2), b.shape().slice(0, b.rank() - 2));
  const auto batched = [&](const Value& x) {
    Shape shape = batch;
    shape.append({x.size(-2), x.size(-1)});
    return broadcast_to(x, shape);
  };
  const Value right_side = batched(b);
  return emit(kForm, {batched(a), right_side}, b.dtype(), right_side.shape(),
              {left, !upper, unit, transposed});
}

// The solution for `b`, given the matrix's Cholesky factor.
Value solve_factored(Arg b, Arg factor, bool upper) {
  const Value halfway = solve_triangle(factor, b, true, upper, false, upper);
  return solve_triangle(factor, halfway, true, upper, false, !upper);
}

Value cross_product(const Value& a, const Value& b, int64_t dim) {
  require(a.rank() == b.rank() && a.size(dim) == 3 && b.size(dim) == 3, "vectors of three");
  require_one_dtype({a, b});
  const auto turned = [&](const Value& x, int64_t by) {
    return to_opmath(concatenate({narrow(x, dim, by, 3 - by), narrow(x, dim, 0, by)}, dim));
  };
  return (turned(a, 1) * turned(b, 2) - turned(a, 2) * turned(b, 1)).to(a.dtype());
}

}  // namespace

void lower_matrices(Lowerings& ops) {
  ops.add("mm", [](Arg a, Arg b) { return multiply(a, b, 2).to(a.dtype()); });
  ops.add("bmm", [](Arg a, Arg b) { return multiply(a, b, 3).to(a.dtype()); });
  ops.add({"dot", "vdot"}, [](Arg a, Arg b) {
    return reshape(multiply(unsqueeze(a, 0), unsqueeze(b, -1), 2), {}).to(a.dtype());
  });
  ops.add("addmm", [](Arg x, Arg a, Arg b, Number beta, Number alpha) {
    return blend(x, multiply(a, b, 2), beta, alpha, a.dtype());
  });
  ops.add("baddbmm", [](Arg x, Arg a, Arg b, Number beta, Number alpha) {
    return blend(x, multiply(a, b, 3), beta, alpha, a.dtype());
  });
  ops.add("addbmm", [](Arg x, Arg a, Arg b, Number beta, Number alpha) {
    return blend(x, reduce_sum(multiply(a, b, 3), {0}), beta, alpha, a.dtype());
  });
  ops.add("addmv", [](Arg x, Arg a, Arg v, Number beta, Number alpha) {
    return blend(x, squeeze(multiply(a, unsqueeze(v, -1), 2), 1), beta, alpha, a.dtype());
  });
  ops.add("linalg_cross", cross_product);
  ops.add("linalg_solve_triangular", [](Arg a, Arg b, bool upper, bool left, bool unit) {
    return solve_triangle(a, b, left, upper, unit, false);
  });
  ops.add("triangular_solve", [](Arg b, Arg a, bool upper, bool transposed, bool unit) {
    const Value solution = solve_triangle(a, b, true, upper, unit, transposed);
    Shape shape(solution.shape());
    shape.back() = a.size(-1);
    return Values{solution, broadcast_to(a, shape)};
  });
  ops.add("_cholesky_solve_helper", solve_factored);
  ops.add("cholesky_inverse", [](Arg factor, bool upper) {
    const Shape square{factor.size(-1), factor.size(-1)};
    const Value unit = (iota(square, 0) == iota(square, 1)).to(factor.dtype());
    return solve_factored(unit, factor, upper);
  });
}

}  // namespace firesteel::detail::xla
