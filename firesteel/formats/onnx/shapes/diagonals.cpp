// Diagonals and triangles, and `put`, with which a diagonal is written.

#include "firesteel/formats/onnx/math/scattering.h"
#include "firesteel/formats/onnx/shapes/shape_rules.h"

namespace firesteel::detail::onnx {
namespace {

struct DiagonalPlace {
  Wire offset;
  int64_t rows = 0;
  int64_t columns = 1;
};

DiagonalPlace place_in(const OpCall& call) {
  return {call.tensor("offset"), call.integer("dim1"), call.integer("dim2")};
}

Wire diagonal_of(const Wire& x, const DiagonalPlace& place) {
  const int64_t rows = x.axis(place.rows);
  const int64_t columns = x.axis(place.columns);
  const Wire matrices = move_dim(move_dim(x, rows, -1), columns - (columns > rows ? 1 : 0), -1);
  const Wire width = size_of(x, columns);
  const Wire first_row = maximum(-place.offset, 0);
  const Wire first_column = maximum(place.offset, 0);
  const Wire length = minimum(size_of(x, rows) - first_row, width - first_column);
  const Wire positions = iota(length) * (width + 1) + (first_row * width + first_column);
  return take(flatten(matrices, -2, -1), -1, positions);
}

Wire with_elements(const Wire& x, const Wire& positions, const Wire& values, bool adds = false) {
  const Wire flat =
      math::scatter(flatten(x), 0, flatten(positions), flatten(values), {adds ? "sum" : ""});
  return reshape(flat, shape_of(x));
}

Wire with_diagonal(const Wire& x, const Wire& values, const DiagonalPlace& place) {
  return with_elements(x, diagonal_of(reshape(iota(numel_of(x)), shape_of(x)), place), values);
}

Wire embedded(const Wire& values, const DiagonalPlace& place) {
  const Wire side = size_of(values, -1) + maximum(place.offset, -place.offset);
  const Wire zeros = full(int_list({shape_of(values, 0, -1), side, side}), 0, values.dtype());
  const int64_t rows = zeros.axis(place.rows);
  const int64_t columns = zeros.axis(place.columns);
  const Wire last = with_diagonal(zeros, values, {place.offset, -2, -1});
  return move_dim(move_dim(last, -1, columns - (columns > rows ? 1 : 0)), -1, rows);
}

// ONNX Runtime's Trilu lacks the narrow dtypes.
Wire triangle(const OpCall& call, const Wire& x, const Wire& diagonal) {
  ScalarType dtype = isIntegralType(x.dtype(), false) ? at::kLong : x.dtype();
  if (dtype == at::kBFloat16) dtype = at::kFloat;
  return op("Trilu", {cast(x, dtype), diagonal}, {{"upper", call.name().starts_with("triu")}});
}

}  // namespace

void add_diagonal_rules(RuleTable& rules) {
  using Call = const OpCall&;
  rules.add("diagonal.default diagonal_copy linalg_diagonal",
            [](Call call) { return diagonal_of(call.self(), place_in(call)); });
  rules.add("diagonal_scatter", [](Call call) {
    return with_diagonal(call.self(), call.tensor("src"), place_in(call));
  });
  rules.add("diag_embed", [](Call call) { return embedded(call.self(), place_in(call)); });
  rules.add("diag", [](Call call) {
    return (call.self().rank() == 1 ? embedded : diagonal_of)(call.self(),
                                                              {call.tensor("diagonal")});
  });
  rules.add("put", [](Call call) {
    return with_elements(call.self(), call.tensor("index"), call.tensor("source"),
                         call.flag("accumulate"));
  });
  rules.add("tril triu",
            [](Call call) { return triangle(call, call.self(), call.tensor("diagonal")); });
  rules.add("tril_indices triu_indices", [](Call call) {
    const Wire all = full(int_list({call.tensor("row"), call.tensor("col")}), true, at::kBool);
    return op("NonZero", {triangle(call, all, call.tensor("offset"))});
  });
}

}  // namespace firesteel::detail::onnx
