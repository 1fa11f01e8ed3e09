#include <cmath>

#include "firesteel/backends/xla/ops/support/families.h"

namespace firesteel::detail::xla {
namespace {

// start + step * (0, 1, ...), in the type that the CPU counts in.
Lazy progression(const Scalar& start, const Scalar& step, int64_t count, ScalarType dtype) {
  require(dtype != c10::kBool, "numbers, not bool");
  const ScalarType wide = holds_integer(dtype) ? c10::kLong : c10::kDouble;
  const bool is_plain = start.toDouble() == 0 && step.toDouble() == 1;
  if (is_plain && count < std::numeric_limits<int32_t>::max()) return iota({count}, 0).to(dtype);
  return (iota({count}, 0, wide) * step + start).to(dtype);
}

double steps_between(const Scalar& start, const Scalar& end, const Scalar& step, ScalarType dtype) {
  const auto is_whole = [](const Scalar& number) {
    return number.toDouble() == std::trunc(number.toDouble());
  };
  require(!holds_integer(dtype) || (is_whole(start) && is_whole(end) && is_whole(step)),
          "whole numbers for integers");
  const double steps = (end.toDouble() - start.toDouble()) / step.toDouble();
  require(steps >= 0 && steps < 0x1p53 && std::isfinite(step.toDouble()), "a step toward the end");
  return steps;
}

// Counted from the nearer end, so that both ends are exact.
Lazy evenly_spaced(const Scalar& start, const Scalar& end, int64_t count) {
  const Lazy place = iota({count}, 0, c10::kDouble);
  const Scalar step =
      count > 1 ? (end.toDouble() - start.toDouble()) / static_cast<double>(count - 1) : 0;
  return where(place < std::max<int64_t>(count / 2, 1), place * step + start,
               end - (count - 1 - place) * step);
}

Lazy identity(int64_t rows, int64_t columns, ScalarType dtype) {
  return (iota({rows, columns}, 0) == iota({rows, columns}, 1)).to(dtype);
}

Lazy triangle_indices(int64_t rows, int64_t columns, int64_t offset, MaybeDtype dtype, bool lower) {
  constexpr int64_t kLargestTable = 1 << 22;
  require(rows >= 0 && columns >= 0 && rows <= kLargestTable / std::max<int64_t>(columns, 1),
          "a small triangle");
  std::vector<int32_t> pairs;
  for (int32_t row = 0; row < rows; ++row) {
    for (int32_t column = 0; column < columns; ++column) {
      if (lower ? column - row <= offset : column - row >= offset)
        pairs.insert(pairs.end(), {row, column});
    }
  }
  return transpose(table({std::ssize(pairs) / 2, 2}, pairs), 0, 1).to(dtype.value_or(c10::kLong));
}

}  // namespace

void lower_factories(Lowerings& ops) {
  ops.add("zero_", [](Like x) { return zeros(x.shape, x.dtype); });
  ops.add({"fill_.Scalar", "fill_.Tensor"}, [](Like x, Promotable value) {
    return broadcast_to(stored_as(value, x.dtype), x.shape);
  });
  ops.add("arange.start_out", [](Number start, Number end, Number step, Like out) {
    const auto count = static_cast<int64_t>(std::ceil(steps_between(start, end, step, out.dtype)));
    return progression(start, step, count, out.dtype);
  });
  ops.add("range.out", [](Number start, Number end, Number step, Like out) {
    const auto count = static_cast<int64_t>(steps_between(start, end, step, out.dtype) + 1);
    return progression(start, step, count, out.dtype);
  });
  ops.add("linspace.out", [](Number start, Number end, int64_t count, Like out) {
    require(out.dtype != c10::kBool, "numbers, not bool");
    const auto end_point = [&](const Scalar& given) {
      return holds_integer(out.dtype) ? std::trunc(given.toDouble()) : given.toDouble();
    };
    return evenly_spaced(end_point(start), end_point(end), count).to(out.dtype);
  });
  ops.add("logspace.out", [](Number start, Number end, int64_t count, Number base, Like out) {
    require(c10::isFloatingType(out.dtype), "a floating dtype");
    return pow(base, evenly_spaced(start, end, count)).to(out.dtype);
  });
  ops.add("eye.out", [](int64_t size, Like out) { return identity(size, size, out.dtype); });
  ops.add("eye.m_out", [](int64_t rows, int64_t columns, Like out) {
    return identity(rows, columns, out.dtype);
  });
  for (const bool lower : {true, false}) {
    ops.add(lower ? "tril_indices" : "triu_indices",
            [=](int64_t rows, int64_t columns, int64_t offset, MaybeDtype dtype, Unused, Unused,
                Unused) { return triangle_indices(rows, columns, offset, dtype, lower); });
  }
}

}  // namespace firesteel::detail::xla
