#include "firesteel/backends/xla/ops/support/families.h"
#include "firesteel/backends/xla/ops/support/products.h"
#include "firesteel/backends/xla/runtime/client.h"

namespace firesteel::detail::xla {
namespace {

// The product of the last two dimensions. It reads a transposed operand as that lies.
Lazy contract(const Lazy& a, const Lazy& b, ProductOptions options) {
  const auto [left, left_dims] = before_permute(a);
  const auto [right, right_dims] = before_permute(b);
  const int64_t rows = a.rank() - 2;
  // XLA's CPU device compiles a batch of bfloat16 products, and in many layouts cannot run it.
  const auto operand = [&](const Lazy& x) {
    return rows > 0 && !is_accelerator() ? to_opmath(x) : x;
  };
  return dot_general(operand(left), operand(right),
                     {Shape(IntArrayRef(left_dims).slice(0, rows)),
                      Shape(IntArrayRef(right_dims).slice(0, rows)),
                      {left_dims[rows + 1]},
                      {right_dims[rows]}},
                     options);
}

// A batch of matrices, with its one batch dimension as several.
Lazy with_batch(const Lazy& x, IntArrayRef batch) {
  const auto [matrices, dims] = before_permute(x);
  const bool is_transposed = dims == Shape{0, 2, 1};
  const Lazy& plain = is_transposed ? matrices : x;
  Shape shape(batch);
  shape.append({plain.size(1), plain.size(2)});
  return is_transposed ? transpose(reshape(plain, shape), -1, -2) : reshape(plain, shape);
}

// The several dimensions that the rows of `matrix` were merged from, or none.
Shape merged_rows(const Lazy& matrix) {
  const IntArrayRef whole = before_reshape(matrix).shape();
  for (size_t count = 2; count < whole.size(); ++count) {
    const IntArrayRef rows = whole.slice(0, count);
    if (c10::multiply_integers(rows) == matrix.size(0)) return Shape(rows);
  }
  return {};
}

Lazy with_rows(const Lazy& matrix, Shape rows) {
  rows.push_back(matrix.size(1));
  return reshape(matrix, rows);
}

// `linear` merges its input's leading dimensions, which on a TPU can be a copy. This undoes it.
Lazy multiply_matrices(const Lazy& a, const Lazy& b, ProductOptions options) {
  const auto [left, left_dims] = before_permute(a);
  const auto [right, right_dims] = before_permute(b);
  Shape rows = merged_rows(left);
  if (left_dims[0] == 0) {
    if (rows.empty()) return contract(a, b, options);
    const DotDims dims{{}, {}, {std::ssize(rows)}, {right_dims[0]}};
    return reshape(dot_general(with_rows(left, rows), right, dims, options),
                   {a.size(0), b.size(1)});
  }
  if (right_dims[0] != 0 || a.size(1) != b.size(0)) return contract(a, b, options);
  if (rows.empty()) rows = merged_rows(right);
  if (rows.empty()) return contract(a, b, options);
  const Shape summed = dim_range(0, std::ssize(rows));
  return dot_general(with_rows(left, rows), with_rows(right, rows), {{}, {}, summed, summed},
                     options);
}

// `a` `[..., n, k]` times `b` `[..., k, m]`.
Lazy multiply(const Lazy& a, const Lazy& b, int64_t rank, ProductOptions options) {
  require(a.rank() == rank && b.rank() == rank && !a.is_bool(), "matrices of numbers");
  // A TPU has no matrix product of 64-bit integers.
  if (a.dtype() == c10::kLong) {
    require(
        a.size(-1) == b.size(-2) && a.shape().slice(0, rank - 2) == b.shape().slice(0, rank - 2),
        "shapes that can be multiplied");
    return reduce_sum(unsqueeze(a, -1) * unsqueeze(b, -3), {-2});
  }
  require_one_dtype({a, b});
  if (rank == 2) return multiply_matrices(a, b, options);
  if (a.size(0) == b.size(0)) {
    // `matmul` merges the batch dimensions, which hides the transposes before it.
    for (const Lazy& operand : {a, b}) {
      const Lazy merged = before_permute(operand).first;
      const Lazy whole = before_reshape(merged);
      if (whole.rank() > 3 && merged.size(0) == a.size(0) &&
          whole.shape().slice(whole.rank() - 2) == merged.shape().slice(1)) {
        const IntArrayRef batch = whole.shape().slice(0, whole.rank() - 2);
        return reshape(contract(with_batch(a, batch), with_batch(b, batch), options),
                       {a.size(0), a.size(1), b.size(2)});
      }
    }
  }
  return contract(a, b, options);
}

Lazy multiply_wide(const Lazy& a, const Lazy& b, int64_t rank) {
  return multiply(a, b, rank, wide_product(a.dtype()));
}

// The result has the dtype of the operands, or for half and bfloat16 it may be float32.
Lazy multiply_as(const Lazy& a, const Lazy& b, int64_t rank, ScalarType dtype) {
  if (dtype == a.dtype()) return multiply(a, b, rank, rounded_product(dtype)).to(dtype);
  require(dtype == opmath(a.dtype()), "the operands' dtype, or float32 for half and bfloat16");
  return multiply_wide(a, b, rank);
}

// beta * x + alpha * product. With a beta of 0, not even NaN in `x` counts.
Lazy blend(const Lazy& x, const Lazy& product, const Scalar& beta, const Scalar& alpha,
           ScalarType dtype) {
  require(x.dtype() == dtype, "tensors of one dtype");
  const auto scaled = [](const Lazy& term, const Scalar& factor) {
    return factor.toDouble() == 1 ? term : term * factor;
  };
  const Lazy start = broadcast_to(to_opmath(x), product.shape());
  const Lazy term = scaled(product, alpha);
  return (beta.toDouble() == 0 ? term : scaled(start, beta) + term).to(dtype);
}

Lazy solve_triangle(const Lazy& a, const Lazy& b, bool left, bool upper, bool unit,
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
  const auto batched = [&](const Lazy& x) {
    Shape shape = batch;
    shape.append({x.size(-2), x.size(-1)});
    return broadcast_to(x, shape);
  };
  const Lazy right_side = batched(b);
  return emit(kForm, {batched(a), right_side}, b.dtype(), right_side.shape(),
              {left, !upper, unit, transposed});
}

// The solution for `b`, given the matrix's Cholesky factor.
Lazy solve_factored(Arg b, Arg factor, bool upper) {
  const Lazy halfway = solve_triangle(factor, b, true, upper, false, upper);
  return solve_triangle(factor, halfway, true, upper, false, !upper);
}

Lazy cross_product(const Lazy& a, const Lazy& b, int64_t dim) {
  require(a.rank() == b.rank() && a.size(dim) == 3 && b.size(dim) == 3, "vectors of three");
  require_one_dtype({a, b});
  const auto turned = [&](const Lazy& x, int64_t by) {
    return to_opmath(concatenate({narrow(x, dim, by, 3 - by), narrow(x, dim, 0, by)}, dim));
  };
  return (turned(a, 1) * turned(b, 2) - turned(a, 2) * turned(b, 1)).to(a.dtype());
}

}  // namespace

void lower_matrices(Lowerings& ops) {
  ops.add("mm", [](Arg a, Arg b) { return multiply_as(a, b, 2, a.dtype()); });
  ops.add("bmm", [](Arg a, Arg b) { return multiply_as(a, b, 3, a.dtype()); });
  ops.add("bmm.dtype", [](Arg a, Arg b, ScalarType dtype) { return multiply_as(a, b, 3, dtype); });
  ops.add({"dot", "vdot"}, [](Arg a, Arg b) {
    return reshape(multiply_wide(unsqueeze(a, 0), unsqueeze(b, -1), 2), {}).to(a.dtype());
  });
  ops.add("addmm", [](Arg x, Arg a, Arg b, Number beta, Number alpha) {
    return blend(x, multiply_wide(a, b, 2), beta, alpha, a.dtype());
  });
  ops.add("baddbmm", [](Arg x, Arg a, Arg b, Number beta, Number alpha) {
    return blend(x, multiply_wide(a, b, 3), beta, alpha, a.dtype());
  });
  ops.add("addbmm", [](Arg x, Arg a, Arg b, Number beta, Number alpha) {
    return blend(x, reduce_sum(multiply_wide(a, b, 3), {0}), beta, alpha, a.dtype());
  });
  ops.add("addmv", [](Arg x, Arg a, Arg v, Number beta, Number alpha) {
    return blend(x, squeeze(multiply_wide(a, unsqueeze(v, -1), 2), 1), beta, alpha, a.dtype());
  });
  ops.add("linalg_cross", cross_product);
  ops.add("linalg_solve_triangular", [](Arg a, Arg b, bool upper, bool left, bool unit) {
    return solve_triangle(a, b, left, upper, unit, false);
  });
  ops.add("triangular_solve", [](Arg b, Arg a, bool upper, bool transposed, bool unit) {
    const Lazy solution = solve_triangle(a, b, true, upper, unit, transposed);
    Shape shape(solution.shape());
    shape.back() = a.size(-1);
    return Lazies{solution, broadcast_to(a, shape)};
  });
  ops.add("_cholesky_solve_helper", solve_factored);
  ops.add("cholesky_inverse", [](Arg factor, bool upper) {
    const Shape square{factor.size(-1), factor.size(-1)};
    const Lazy unit = (iota(square, 0) == iota(square, 1)).to(factor.dtype());
    return solve_factored(unit, factor, upper);
  });
}

}  // namespace firesteel::detail::xla
