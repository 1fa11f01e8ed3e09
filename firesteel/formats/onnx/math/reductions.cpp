// Sums, extremes, statistics and norms, and their running forms.

#include <cmath>

#include "firesteel/formats/onnx/math/families.h"
#include "firesteel/formats/onnx/math/functions.h"
#include "firesteel/formats/onnx/math/reducing.h"

namespace firesteel::detail::onnx::math {
namespace {

bool seeks_max(const OpCall& call) { return call.name().ends_with("max"); }

Wire sum_without_nan(const OpCall& call) {
  const Wire x = call.self();
  return sum(cast(where(is_nan(x), 0, x), call.result_dtype()), dims_of(call));
}

// For these two, an empty list of dims reduces nothing.
Wire any_or_all(const OpCall& call) {
  const Over over = call.has("dim") && call.ints("dim").empty() ? Over() : dims_of(call);
  const Wire x = cast(call.self(), at::kBool);
  return call.name() == "any" ? any(x, over) : logical_not(any(logical_not(x), over));
}

Wire index_of_extreme(const OpCall& call) {
  const Wire x = call.self();
  const bool keeps = call.flag("keepdim");
  if (call.has("dim")) return arg_extreme(x, call.dim(), keeps, seeks_max(call));
  return unsqueeze(arg_extreme(flatten(x), 0, false, seeks_max(call)),
                   keeps ? all_dims(x).dims : Ints());
}

// var, std, var_mean and std_mean.
Wires spread(const OpCall& call) {
  const Wire x = widen(call.self());
  const Over over = dims_of(call);
  const Wire given = call.tensor(call.has("unbiased") ? "unbiased" : "correction", x.dtype());
  const Wire count = count_of(x, over) - (given ? given : constant(1, x.dtype()));
  const Wire deviation = x - mean(x, {over.dims, true});
  const Wire variance = sum(deviation * deviation, over) / maximum(count, 0);
  Wires results = {call.name().starts_with("std") ? sqrt(variance) : variance};
  if (call.name().ends_with("mean")) results.push_back(mean(x, over));
  return results;
}

// 2 unless the call has a number for it.
double order_of(const OpCall& call) {
  if (call.is_number("ord")) return call.real("ord");
  return call.has("p") ? call.real("p") : 2;
}

Wire vector_norm(const OpCall& call) { return norm(operand(call), dims_of(call), order_of(call)); }

Wire matrix_norm(const OpCall& call) {
  const bool is_named = !call.is_number("ord");
  if (is_named && call.text("ord") == "fro") return vector_norm(call);
  const double order = order_of(call);
  if (is_named || std::abs(order) == 2) refuse("it needs singular values, which ONNX lacks");
  const auto [dims, keeps] = dims_of(call);
  const size_t summed = std::isinf(order) ? 1 : 0;
  const Wire sums = norm(operand(call), {{dims[summed]}, true}, 1);
  return squeeze(norm(sums, {{dims[1 - summed]}, true}, order * kInfinity), keeps ? Ints() : dims);
}

Wire renorm(const OpCall& call) {
  const Wire x = operand(call);
  const Wire length = norm(x, {other_dims(x, call.dim()), true}, call.real("p"));
  const Wire most = call.tensor("maxnorm", x.dtype());
  return x * where(greater(length, most), most / (length + 1e-7), 1);
}

// Each step combines every element with the one that is a stride before it.
Wire running(const Wire& x, int64_t dim, Wire (*combine)(const Wire&, const Wire&)) {
  if (x.rank() == 0) return x;
  return for_each_stride(size_of(x, dim), x, [&](const Wire& y, const Wire& stride) {
    const Wire later = combine(slice(y, dim, 0, -stride), slice(y, dim, stride, kToEnd));
    return concat({slice(y, dim, 0, stride), later}, dim);
  });
}

Wire times(const Wire& a, const Wire& b) { return a * b; }
Wire larger(const Wire& a, const Wire& b) { return maximum(a, b); }
Wire smaller(const Wire& a, const Wire& b) { return minimum(a, b); }

// ONNX Runtime's ReduceProd has only the digits of a double, and so does not suit integers.
Wire product_of_all(const OpCall& call) {
  const Wire x = operand(call);
  const Over over = dims_of(call);
  if (x.is_floating() || over.dims.empty()) return reduce("ReduceProd", x, over);
  const Wire rows = call.has("dim") ? move_dim(x, call.dim(), 0) : flatten(x);
  const Wire ones = full(int_list({1, shape_of(rows, 1, rows.rank())}), 1, x.dtype());
  const Wire last = select(running(concat({ones, rows}, 0), 0, times), 0, -1);
  return unsqueeze(last, over.keeps ? over.dims : Ints());
}

// Of equal extremes, the last one gives the index.
Wires running_extreme(const OpCall& call) {
  const Wire x = widen(call.self());
  if (x.rank() == 0) return {x, integer(0)};
  const int64_t dim = call.dim();
  const Wire values = running(x, dim, seeks_max(call) ? larger : smaller);
  const Wire places = unsqueeze(iota(size_of(x, dim)), other_dims(x, dim));
  return {values, running(where(logical_or(equal(x, values), is_nan(x)), places, 0), dim, larger)};
}

}  // namespace

void add_reduction_rules(RuleTable& rules) {
  using Call = const OpCall&;
  rules.add("sum", [](Call call) {
    // A narrow integer is quicker to add up than the int64 that it becomes.
    const Wire x = call.self();
    const bool only_widens = call.result_dtype() == at::kLong && !x.is_floating();
    return sum(only_widens ? x : operand(call), dims_of(call));
  });
  rules.add("nansum", sum_without_nan);
  rules.add("count_nonzero",
            [](Call call) { return sum(cast(call.self(), at::kBool), dims_of(call)); });
  rules.add("mean", [](Call call) { return mean(operand(call), dims_of(call)); });
  rules.add("nanmean", [](Call call) {
    const Wire total = sum_without_nan(call);
    return total / cast(sum(logical_not(is_nan(call.self())), dims_of(call)), total.dtype());
  });
  rules.add("prod", product_of_all);
  rules.add("logsumexp special_logsumexp",
            [](Call call) { return reduce("ReduceLogSumExp", operand(call), dims_of(call)); });
  rules.add("any all", any_or_all);

  rules.add("amax amin max.default min.default",
            [](Call call) { return extreme(call.self(), dims_of(call), seeks_max(call)); });
  rules.add("argmax argmin", index_of_extreme);
  rules.add("max.dim min.dim", [](Call call) {
    return Wires{extreme(call.self(), dims_of(call), seeks_max(call)), index_of_extreme(call)};
  });
  rules.add("aminmax", [](Call call) {
    const Over over = dims_of(call);
    return Wires{extreme(call.self(), over, false), extreme(call.self(), over, true)};
  });

  rules.add("var std var_mean std_mean", spread);
  rules.add("norm linalg_vector_norm frobenius_norm", vector_norm);
  rules.add("linalg_matrix_norm", matrix_norm);
  rules.add("linalg_norm", [](Call call) {
    return call.has("ord") && dims_of(call).dims.size() == 2 ? matrix_norm(call)
                                                             : vector_norm(call);
  });
  rules.add("dist", [](Call call) {
    const Wire difference = operand(call) - operand(call, "other");
    return norm(difference, all_dims(difference), order_of(call));
  });
  rules.add("renorm", renorm);

  rules.add("cumsum", [](Call call) {
    const Wire x = operand(call);
    return x.rank() == 0 ? x : op("CumSum", {x, integer(call.dim())});
  });
  rules.add("cumprod", [](Call call) { return running(operand(call), call.dim(), times); });
  rules.add("logcumsumexp",
            [](Call call) { return running(operand(call), call.dim(), log_add_exp); });
  rules.add("cummax cummin", running_extreme);
  rules.add("diff", [](Call call) {
    if (call.integer("n") == 0) return call.self();
    Wires parts = {operand(call, "prepend"), operand(call), operand(call, "append")};
    std::erase_if(parts, std::logical_not());
    Wire x = concat(parts, call.dim());
    for (int64_t i = 0; i < call.integer("n"); ++i) {
      x = slice(x, call.dim(), 1, kToEnd) - slice(x, call.dim(), 0, -1);
      x = widen(cast(x, call.result_dtype()));
    }
    return x;
  });
}

}  // namespace firesteel::detail::onnx::math
