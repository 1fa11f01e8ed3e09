#include "firesteel/backends/xla/lazy/math.h"

#include <bit>
#include <limits>

namespace firesteel::detail::xla {
namespace {

ScalarType dtype_of(const LazyOrNumber& a, const LazyOrNumber& b) {
  const Lazy* const value = a.value() != nullptr ? a.value() : b.value();
  if (value == nullptr) {
    fail("xla", "an elementwise operation needs a Lazy, but got two numbers");
  }
  return value->dtype();
}

Lazy numeric_binary(const OpForm& form, const LazyOrNumber& a, const LazyOrNumber& b) {
  require(dtype_of(a, b) != c10::kBool, "numbers, not bool");
  return binary(form, a, b);
}

Lazy bitwise_binary(const OpForm& form, const LazyOrNumber& a, const LazyOrNumber& b) {
  require(holds_integer(dtype_of(a, b)), "integers or bool");
  return binary(form, a, b);
}

Lazy rounding(const OpForm& form, const Lazy& x) {
  return x.is_integer() ? x : floating_unary(form, x);
}

Lazy convert(const Lazy& x, ScalarType dtype) {
  return emit_elementwise("stablehlo.convert", x, dtype);
}

}  // namespace

Lazy LazyOrNumber::as(ScalarType dtype) const {
  if (value_ != nullptr) {
    require(value_->dtype() == dtype, "operands of one dtype");
    return *value_;
  }
  return is_input_ ? input(number_, dtype) : constant(number_, dtype);
}

Lazy Lazy::to(ScalarType dtype) const {
  if (dtype == this->dtype()) {
    return *this;
  }
  if (dtype == c10::kBool) {
    return *this != 0;
  }
  if (c10::isComplexType(this->dtype())) {
    const ScalarType part = c10::toRealValueType(dtype);
    return c10::isComplexType(dtype) ? complex(real(*this).to(part), imag(*this).to(part))
                                     : real(*this).to(dtype);
  }
  if (c10::isComplexType(dtype)) {
    const ScalarType part = c10::toRealValueType(dtype);
    return complex(to(part), constant(0, part));
  }
  if (node_->kind == LazyNode::LazyKind::constant && holds_integer(this->dtype()) &&
      node_->words[0] >= 0) {
    return full(shape(), node_->words[0], dtype);
  }
  // PyTorch wraps what a small integer type cannot hold, where XLA would saturate.
  if (is_floating() && holds_integer(dtype) && c10::elementSize(dtype) < sizeof(int32_t)) {
    return convert(convert(*this, c10::kInt), dtype);
  }
  return convert(*this, dtype);
}

Lazy unary(const OpForm& form, const Lazy& x) { return emit_elementwise(form, x, x.dtype()); }

Lazy floating_unary(const OpForm& form, const Lazy& x) {
  require(x.is_floating(), "a floating dtype");
  return unary(form, x);
}

Lazy binary(const OpForm& form, const LazyOrNumber& a, const LazyOrNumber& b) {
  const ScalarType dtype = dtype_of(a, b);
  return emit_elementwise(form, {a.as(dtype), b.as(dtype)}, dtype);
}

Lazy floating_binary(const OpForm& form, const LazyOrNumber& a, const LazyOrNumber& b) {
  require(c10::isFloatingType(dtype_of(a, b)), "a floating dtype");
  return binary(form, a, b);
}

Lazy operator+(const LazyOrNumber& a, const LazyOrNumber& b) {
  return dtype_of(a, b) == c10::kBool ? a | b : binary("stablehlo.add", a, b);
}

Lazy operator*(const LazyOrNumber& a, const LazyOrNumber& b) {
  return dtype_of(a, b) == c10::kBool ? a & b : binary("stablehlo.multiply", a, b);
}

Lazy operator-(const LazyOrNumber& a, const LazyOrNumber& b) {
  return numeric_binary("stablehlo.subtract", a, b);
}

Lazy operator/(const LazyOrNumber& a, const LazyOrNumber& b) {
  return numeric_binary("stablehlo.divide", a, b);
}

Lazy operator%(const LazyOrNumber& a, const LazyOrNumber& b) {
  return numeric_binary("stablehlo.remainder", a, b);
}

Lazy operator-(const Lazy& x) {
  require(!x.is_bool(), "numbers, not bool");
  return c10::isSignedType(x.dtype()) ? unary("stablehlo.negate", x) : 0 - x;
}

Lazy operator&(const LazyOrNumber& a, const LazyOrNumber& b) {
  return bitwise_binary("stablehlo.and", a, b);
}
Lazy operator|(const LazyOrNumber& a, const LazyOrNumber& b) {
  return bitwise_binary("stablehlo.or", a, b);
}
Lazy operator^(const LazyOrNumber& a, const LazyOrNumber& b) {
  return bitwise_binary("stablehlo.xor", a, b);
}

Lazy operator<<(const Lazy& a, const LazyOrNumber& b) {
  require(a.is_integer(), "integers");
  return binary("stablehlo.shift_left", a, b);
}

Lazy operator>>(const Lazy& a, const LazyOrNumber& b) {
  require(a.is_integer(), "integers");
  return c10::isSignedType(a.dtype()) ? binary("stablehlo.shift_right_arithmetic", a, b)
                                      : binary("stablehlo.shift_right_logical", a, b);
}

Lazy operator~(const Lazy& x) {
  require(holds_integer(x.dtype()), "integers or bool");
  return unary("stablehlo.not", x);
}

Lazy compare(Relation direction, const LazyOrNumber& a, const LazyOrNumber& b, bool total_order) {
  static constexpr OpForm kCompare{
      "stablehlo.compare",
      "comparison_direction = #stablehlo<comparison_direction $(EQ|NE|LT|LE|GT|GE)>"
      "$(|, compare_type = #stablehlo<comparison_type TOTALORDER>"
      "|, compare_type = #stablehlo<comparison_type SIGNED>)"};
  const ScalarType dtype = dtype_of(a, b);
  // The compiler works out a comparison of two constants itself. Unless it is told that they are
  // signed, it takes them for unsigned, and finds that 0 < -3.
  const bool is_signed = holds_integer(dtype) && dtype != c10::kBool && c10::isSignedType(dtype);
  const bool is_total = total_order && c10::isFloatingType(dtype);
  return emit_elementwise(kCompare, {a.as(dtype), b.as(dtype)}, c10::kBool,
                          {static_cast<int64_t>(direction), is_signed ? 2 : int64_t{is_total}});
}

Lazy operator==(const LazyOrNumber& a, const LazyOrNumber& b) {
  return compare(Relation::eq, a, b);
}
Lazy operator!=(const LazyOrNumber& a, const LazyOrNumber& b) {
  return compare(Relation::ne, a, b);
}
Lazy operator<(const LazyOrNumber& a, const LazyOrNumber& b) { return compare(Relation::lt, a, b); }
Lazy operator<=(const LazyOrNumber& a, const LazyOrNumber& b) {
  return compare(Relation::le, a, b);
}
Lazy operator>(const LazyOrNumber& a, const LazyOrNumber& b) { return compare(Relation::gt, a, b); }
Lazy operator>=(const LazyOrNumber& a, const LazyOrNumber& b) {
  return compare(Relation::ge, a, b);
}

Lazy where(const Lazy& condition, const LazyOrNumber& yes, const LazyOrNumber& no) {
  require(condition.is_bool(), "a bool condition");
  const ScalarType dtype = dtype_of(yes, no);
  return emit_elementwise("stablehlo.select", {condition, yes.as(dtype), no.as(dtype)}, dtype);
}

Lazy maximum(const LazyOrNumber& a, const LazyOrNumber& b) {
  return dtype_of(a, b) == c10::kBool ? a | b : binary("stablehlo.maximum", a, b);
}

Lazy minimum(const LazyOrNumber& a, const LazyOrNumber& b) {
  return dtype_of(a, b) == c10::kBool ? a & b : binary("stablehlo.minimum", a, b);
}

Lazy clamp(const Lazy& x, const LazyOrNumber& low, const LazyOrNumber& high) {
  return minimum(maximum(x, low), high);
}

Lazy pow(const LazyOrNumber& base, const LazyOrNumber& exponent) {
  return numeric_binary("stablehlo.power", base, exponent);
}

Lazy atan2(const LazyOrNumber& y, const LazyOrNumber& x) {
  return floating_binary("stablehlo.atan2", y, x);
}

Lazy abs(const Lazy& x) {
  require(!x.is_bool(), "numbers, not bool");
  if (!c10::isSignedType(x.dtype())) {
    return x;
  }
  return emit_elementwise("stablehlo.abs", x, c10::toRealValueType(x.dtype()));
}

Lazy sign(const Lazy& x) {
  return c10::isSignedType(x.dtype()) ? unary("stablehlo.sign", x) : (x != 0).to(x.dtype());
}

Lazy square(const Lazy& x) { return x * x; }
Lazy floor(const Lazy& x) { return rounding("stablehlo.floor", x); }
Lazy ceil(const Lazy& x) { return rounding("stablehlo.ceil", x); }
Lazy round_to_even(const Lazy& x) { return rounding("stablehlo.round_nearest_even", x); }
Lazy trunc(const Lazy& x) { return x.is_integer() ? x : where(x < 0, ceil(x), floor(x)); }

Lazy is_nan(const Lazy& x) {
  // NOLINTNEXTLINE(misc-redundant-expression)
  return x.is_floating() ? x != x : zeros(x.shape(), c10::kBool);
}

Lazy is_inf(const Lazy& x) {
  return x.is_floating() ? abs(x) == std::numeric_limits<double>::infinity()
                         : zeros(x.shape(), c10::kBool);
}

Lazy is_finite(const Lazy& x) {
  return x.is_floating() ? emit_elementwise("stablehlo.is_finite", x, c10::kBool)
                         : full(x.shape(), true, c10::kBool);
}

Lazy complex(const Lazy& real_part, const Lazy& imaginary_part) {
  const ScalarType dtype = real_part.dtype();
  require((dtype == c10::kFloat || dtype == c10::kDouble) && imaginary_part.dtype() == dtype,
          "two float or two double parts");
  return emit_elementwise("stablehlo.complex", {real_part, imaginary_part},
                          c10::toComplexType(dtype));
}

Lazy real(const Lazy& x) {
  return emit_elementwise("stablehlo.real", x, c10::toRealValueType(x.dtype()));
}

Lazy imag(const Lazy& x) {
  return emit_elementwise("stablehlo.imag", x, c10::toRealValueType(x.dtype()));
}

Lazy bitcast(const Lazy& x, ScalarType dtype) {
  if (x.dtype() == dtype) {
    return x;
  }
  require(!x.is_bool() && dtype != c10::kBool, "numbers, not bool");
  const auto from = static_cast<int64_t>(c10::elementSize(x.dtype()));
  const auto to = static_cast<int64_t>(c10::elementSize(dtype));
  Shape shape(x.shape());
  if (from > to) {
    shape.push_back(from / to);
  } else if (from < to) {
    require(x.size(-1) == to / from, "a last dimension that fills the wider dtype");
    shape.pop_back();
  }
  return emit("stablehlo.bitcast_convert", x, dtype, shape);
}

ScalarType opmath(ScalarType dtype) {
  return dtype == c10::kHalf || dtype == c10::kBFloat16 ? c10::kFloat : dtype;
}

}  // namespace firesteel::detail::xla
