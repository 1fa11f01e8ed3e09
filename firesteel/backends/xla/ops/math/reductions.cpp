#include "firesteel/backends/xla/ops/support/families.h"

namespace firesteel::detail::xla {
namespace {

// The dtype of a sum or a product.
ScalarType summed_dtype(const Lazy& x, MaybeDtype dtype) {
  return dtype.value_or(x.is_floating() ? x.dtype() : c10::kLong);
}

Lazy real_as(const Lazy& x, ScalarType dtype) {
  require(!c10::isComplexType(dtype), "a real dtype");
  return to_opmath(x.to(dtype));
}

Lazy sum(const Lazy& x, IntArrayRef dims, bool keepdim, MaybeDtype asked) {
  const ScalarType dtype = summed_dtype(x, asked);
  return reduce_sum(real_as(x, dtype), reduced_dims(x, dims), keepdim).to(dtype);
}

Lazy product(const Lazy& x, IntArrayRef dims, bool keepdim, MaybeDtype asked) {
  const ScalarType dtype = summed_dtype(x, asked);
  return reduce_prod(real_as(x, dtype), reduced_dims(x, dims), keepdim).to(dtype);
}

Lazy mean(const Lazy& x, IntArrayRef dims, bool keepdim, MaybeDtype asked) {
  const ScalarType dtype = asked.value_or(x.dtype());
  return mean_over(widen(real_as(x, dtype)), reduced_dims(x, dims), keepdim).to(dtype);
}

Lazy extreme(const Lazy& x, IntArrayRef given, bool keepdim, bool greatest) {
  const Shape dims = reduced_dims(x, given);
  require(count_over(x, dims) > 0, "elements to reduce");
  return (greatest ? reduce_max : reduce_min)(x, dims, keepdim);
}

// Here an empty list of dimensions means none.
Lazy truth(const Lazy& x, MaybeIntList given, bool keepdim, bool any) {
  const Shape dims = given && given->empty() ? Shape() : reduced_dims(x, given.value_or(Shape()));
  const Lazy result = (any ? reduce_max : reduce_min)(x.to(c10::kBool), dims, keepdim);
  return x.dtype() == c10::kByte ? result.to(c10::kByte) : result;
}

Lazies spread_and_mean(const Lazy& x, IntArrayRef given, const std::optional<Scalar>& correction,
                       bool keepdim, bool take_root) {
  const Shape dims = reduced_dims(x, given);
  const Lazy center = mean_over(widen(x), dims, true);
  const double freedom =
      static_cast<double>(count_over(x, dims)) - correction.value_or(1).toDouble();
  const Lazy variance =
      reduce_sum(square(widen(x) - center), dims, keepdim) / std::max(freedom, 0.0);
  return {(take_root ? sqrt(variance) : variance).to(x.dtype()),
          reshape(center, variance.shape()).to(x.dtype())};
}

Lazy norm(const Lazy& x, const std::optional<Scalar>& order, IntArrayRef dims, bool keepdim,
          MaybeDtype asked) {
  const ScalarType dtype = asked.value_or(x.dtype());
  require(x.is_floating() && c10::promoteTypes(dtype, x.dtype()) == dtype, "a dtype that holds it");
  const double p = order.value_or(2).toDouble();
  return vector_norm(real_as(x, dtype), p, reduced_dims(x, dims), keepdim).to(dtype);
}

void lower_extremes(Lowerings& ops, bool greatest) {
  const auto name = [greatest](const char* high, const char* low) { return greatest ? high : low; };
  ops.add(name("max", "min"), [=](Arg x) { return extreme(x, {}, false, greatest); });
  ops.add(name("amax", "amin"),
          [=](Arg x, IntList dims, bool keepdim) { return extreme(x, dims, keepdim, greatest); });
  ops.add(name("max.dim", "min.dim"), [=](Arg x, int64_t dim, bool keepdim) {
    return extreme_along(x, dim, greatest, keepdim);
  });
  ops.add(name("argmax", "argmin"), [=](Arg x, std::optional<int64_t> dim, bool keepdim) {
    require(!x.is_bool(), "numbers, not bool");
    if (dim) return extreme_along(x, *dim, greatest, keepdim)[1];
    return reshape(extreme_along(flatten(x), 0, greatest, false)[1],
                   Shape(keepdim ? x.rank() : 0, 1));
  });
  ops.add(name("any", "all"), [=](Arg x) { return truth(x, {}, false, greatest); });
  ops.add(name("any.dim", "all.dim"), [=](Arg x, int64_t dim, bool keepdim) {
    return truth(x, Shape{dim}, keepdim, greatest);
  });
  ops.add(name("any.dims", "all.dims"), [=](Arg x, MaybeIntList dims, bool keepdim) {
    return truth(x, dims, keepdim, greatest);
  });
  // Of equal elements, the last counts.
  ops.add(name("_cummax_helper", "_cummin_helper"), [=](Arg x, const Mutable& values,
                                                        const Mutable& places, int64_t dim) {
    const auto larger = [](Arg a, Arg b) { return maximum(a, b); };
    const auto smaller = [](Arg a, Arg b) { return minimum(a, b); };
    const Lazy best = greatest ? scan(x, lowest(x.dtype()), dim, larger)
                               : scan(x, highest(x.dtype()), dim, smaller);
    values.set(best);
    places.set(scan(where((x == best) | is_nan(x), iota(x.shape(), dim), 0), 0, dim, larger));
  });
}

void lower_spreads(Lowerings& ops, bool take_root) {
  using Correction = const std::optional<Scalar>&;
  ops.add(take_root ? "std.correction" : "var.correction",
          [=](Arg x, IntList dims, Correction correction, bool keepdim) {
            return spread_and_mean(x, dims, correction, keepdim, take_root)[0];
          });
  ops.add(take_root ? "std_mean.correction" : "var_mean.correction",
          [=](Arg x, IntList dims, Correction correction, bool keepdim) {
            return spread_and_mean(x, dims, correction, keepdim, take_root);
          });
}

}  // namespace

void lower_reductions(Lowerings& ops) {
  for (const bool which : {true, false}) {
    lower_extremes(ops, which);
    lower_spreads(ops, which);
  }
  ops.add("sum.dim_IntList", sum);
  ops.add("nansum", [](Arg x, IntList dims, bool keepdim, MaybeDtype dtype) {
    return sum(where(is_nan(x), 0, x), dims, keepdim, dtype);
  });
  ops.add("count_nonzero.dim_IntList",
          [](Arg x, IntList dims) { return sum(x != 0, dims, false, {}); });
  ops.add("mean.dim", mean);
  ops.add("mean", [](Arg x, MaybeDtype dtype) { return mean(x, {}, false, dtype); });
  ops.add("prod", [](Arg x, MaybeDtype dtype) { return product(x, {}, false, dtype); });
  ops.add("prod.dim_int", [](Arg x, int64_t dim, bool keepdim, MaybeDtype dtype) {
    return product(x, dim, keepdim, dtype);
  });
  ops.add("aminmax", [](Arg x, std::optional<int64_t> dim, bool keepdim) {
    const Shape dims = dim ? Shape{*dim} : Shape();
    return Lazies{extreme(x, dims, keepdim, false), extreme(x, dims, keepdim, true)};
  });
  ops.add({"linalg_vector_norm", "norm.ScalarOpt_dim_dtype"}, norm);
  ops.add("norm.ScalarOpt_dim", [](Arg x, const std::optional<Scalar>& order, IntList dims,
                                   bool keepdim) { return norm(x, order, dims, keepdim, {}); });
  ops.add("logsumexp", [](Arg x, IntList given, bool keepdim) {
    const ScalarType dtype = at_least_floating(x.dtype());
    const Lazy wide = widen(x.to(dtype));
    const Shape dims = reduced_dims(x, given);
    const Lazy most = reduce_max(wide, dims, true);
    const Lazy shift = where(is_inf(most), 0, most);
    const Lazy total = reduce_sum(exp(wide - shift), dims, keepdim);
    return (log(total) + reshape(shift, total.shape())).to(dtype);
  });
  ops.add("trace", [](Arg x) {
    require(x.rank() == 2 && !x.is_bool(), "a matrix of numbers");
    return sum(where(iota(x.shape(), 0) == iota(x.shape(), 1), x, 0), {}, false, {});
  });

  ops.add("cumsum", [](Arg x, int64_t dim, MaybeDtype asked) {
    const ScalarType dtype = summed_dtype(x, asked);
    return cumulative_sum(real_as(x, dtype), dim).to(dtype);
  });
  ops.add("cumprod", [](Arg x, int64_t dim, MaybeDtype asked) {
    const ScalarType dtype = summed_dtype(x, asked);
    return scan(real_as(x, dtype), 1, dim, [](Arg a, Arg b) { return a * b; }).to(dtype);
  });
  ops.add("_logcumsumexp", [](Arg x, int64_t dim) {
    return scan(widen(x), -kInfinity, dim, log_add_exp).to(x.dtype());
  });
}

}  // namespace firesteel::detail::xla
