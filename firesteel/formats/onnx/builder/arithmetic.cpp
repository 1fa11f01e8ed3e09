// The elementwise part of operations.h.

#include <ATen/ops/arange.h>
#include <ATen/ops/div.h>
#include <ATen/ops/maximum.h>
#include <ATen/ops/minimum.h>
#include <ATen/ops/where.h>

#include "firesteel/formats/onnx/builder/onnx_node.h"
#include "firesteel/formats/onnx/builder/operations.h"

namespace firesteel::detail::onnx {
namespace {

using Side = const WireOrNumber&;
using Known = const at::Tensor&;

// A `neutral` number of rank 0 on the right leaves the left side as it is.
Wire binary(std::string_view type, Side a, Side b, at::Tensor (*fold)(Known, Known),
            std::optional<double> neutral = {}) {
  const Wire result = op(type, {a, b});
  const Wires& sides = result.node()->inputs;
  const std::optional<c10::Scalar> right = sides.at(1).number();
  if (neutral && right && sides[1].rank() == 0 && right->toDouble() == *neutral) return sides[0];
  return folded(result, [fold](const std::vector<at::Tensor>& x) { return fold(x[0], x[1]); });
}

// ONNX Runtime's Where lacks the narrow dtypes.
ScalarType dtype_for_where(ScalarType dtype) {
  if (dtype == at::kChar || dtype == at::kShort) return at::kInt;
  return dtype == at::kBFloat16 ? at::kFloat : dtype;
}

}  // namespace

Wire cast(const Wire& x, ScalarType dtype) {
  if (!x || x.dtype() == dtype) return x;
  const bool grows = c10::elementSize(dtype) > c10::elementSize(x.dtype());
  return (grows ? folded : rearranged)(
      op("Cast", {x}, {{"to", dtype}}),
      [dtype](const std::vector<at::Tensor>& values) { return values[0].to(dtype); });
}

Wire operator+(Side a, Side b) {
  return binary("Add", a, b, [](Known x, Known y) { return x.add(y); }, 0);
}

Wire operator-(Side a, Side b) {
  return binary("Sub", a, b, [](Known x, Known y) { return x.sub(y); }, 0);
}

Wire operator*(Side a, Side b) {
  return binary("Mul", a, b, [](Known x, Known y) { return x.mul(y); }, 1);
}

Wire operator/(Side a, Side b) {
  const auto divide = [](Known x, Known y) {
    return x.is_floating_point() ? x.div(y) : at::div(x, y, "trunc");
  };
  return binary("Div", a, b, divide, 1);
}

Wire operator-(const Wire& x) {
  return folded(op("Neg", {x}), [](const std::vector<at::Tensor>& one) { return one[0].neg(); });
}

Wire minimum(Side a, Side b) { return binary("Min", a, b, at::minimum); }
Wire maximum(Side a, Side b) { return binary("Max", a, b, at::maximum); }

Wire floor_divide(Side a, Side b) { return (a - modulo(a, b)) / b; }

Wire modulo(Side a, Side b) {
  return binary("Mod", a, b, [](Known x, Known y) { return x.remainder(y); });
}

Wire equal(Side a, Side b) {
  return binary("Equal", a, b, [](Known x, Known y) { return x.eq(y); });
}

Wire less(Side a, Side b) {
  return binary("Less", a, b, [](Known x, Known y) { return x.lt(y); });
}

Wire less_equal(Side a, Side b) {
  return binary("LessOrEqual", a, b, [](Known x, Known y) { return x.le(y); });
}

Wire greater(Side a, Side b) {
  return binary("Greater", a, b, [](Known x, Known y) { return x.gt(y); });
}

Wire greater_equal(Side a, Side b) {
  return binary("GreaterOrEqual", a, b, [](Known x, Known y) { return x.ge(y); });
}

Wire logical_not(const Wire& x) {
  return folded(op("Not", {x}),
                [](const std::vector<at::Tensor>& one) { return one[0].logical_not(); });
}

Wire logical_and(const Wire& a, const Wire& b) {
  return binary("And", a, b, [](Known x, Known y) { return x.logical_and(y); }, 1);
}

Wire logical_or(const Wire& a, const Wire& b) {
  return binary("Or", a, b, [](Known x, Known y) { return x.logical_or(y); }, 0);
}

Wire where(const Wire& condition, Side a, Side b) {
  const ScalarType dtype = (a.is_number() ? b : a).or_constant(at::kLong).dtype();
  const Wire x = a.or_constant(dtype);
  const Wire y = b.or_constant(dtype);
  if (dtype == at::kBool)
    return logical_or(logical_and(condition, x), logical_and(logical_not(condition), y));
  const ScalarType wide = dtype_for_where(dtype);
  const auto choose = [](const std::vector<at::Tensor>& v) { return at::where(v[0], v[1], v[2]); };
  return cast(folded(op("Where", {condition, cast(x, wide), cast(y, wide)}), choose), dtype);
}

// Of the operators that draw, ONNX Runtime has only Dropout in this opset, so each bit is one toss.
// Its first toss changes little from run to run, so that is the lowest bit.
Wire random_fractions(const Wire& shape) {
  constexpr int64_t kBits = 24;
  const Wire ones = full(int_list({shape, kBits}), 1, at::kFloat);
  const Wires inputs = {ones, constant(0.5, at::kFloat), constant(true, at::kBool)};
  const Wire bits = op_results("Dropout", inputs, 2)[1].with_dtype(at::kBool);
  const Wire worths = constant(at::arange(-kBits, 0, at::kFloat).exp2());
  const Wire sums =
      op("ReduceSum", {cast(bits, at::kFloat) * worths, integers({-1})}, {{"keepdims", 0}});
  return sums.with_rank(shape.size(0));
}

}  // namespace firesteel::detail::onnx
