#include "firesteel/backends/xla/lazy/constants.h"

#include <c10/util/accumulate.h>

#include <bit>
#include <cmath>
#include <limits>

#include "firesteel/backends/xla/lazy/math.h"
#include "firesteel/backends/xla/lazy/node_pool.h"

namespace firesteel::detail::xla {
namespace {

int64_t wrapped_integer(const Scalar& value) {
  if (value.type() == c10::kUInt64) {
    return static_cast<int64_t>(value.toUInt64());
  }
  if (value.isIntegral(/*includeBool=*/true)) {
    return value.toLong();
  }
  require(std::abs(value.toDouble()) < 0x1p63, "a number that fits an integer");
  return static_cast<int64_t>(value.toDouble());
}

// `value` as `dtype` would hold it. Like a tensor's elements, it wraps or rounds with no error.
int64_t to_word(const Scalar& value, ScalarType dtype) {
  require(!value.isComplex(), "a real number");
  const auto rounded = [&]<class T>(T /*tag*/) {
    const auto narrow = static_cast<T>(static_cast<float>(value.toDouble()));
    return std::bit_cast<int64_t>(static_cast<double>(static_cast<float>(narrow)));
  };
  switch (dtype) {
    case c10::kFloat:
    case c10::kComplexFloat:
      return rounded(float{});
    case c10::kHalf:
      return rounded(c10::Half{});
    case c10::kBFloat16:
      return rounded(c10::BFloat16{});
    case c10::kBool:
      return value.toDouble() != 0 ? 1 : 0;
    case c10::kChar:
      return static_cast<int8_t>(wrapped_integer(value));  // NOLINT(bugprone-signed-char-misuse)
    case c10::kShort:
      return static_cast<int16_t>(wrapped_integer(value));
    case c10::kInt:
      return static_cast<int32_t>(wrapped_integer(value));
    case c10::kByte:
      return static_cast<uint8_t>(wrapped_integer(value));
    case c10::kUInt16:
      return static_cast<uint16_t>(wrapped_integer(value));
    case c10::kUInt32:
      return static_cast<uint32_t>(wrapped_integer(value));
    case c10::kLong:
    case c10::kUInt64:
      return wrapped_integer(value);
    default:
      return std::bit_cast<int64_t>(value.toDouble());
  }
}

Lazy number(LazyNode::LazyKind kind, IntArrayRef shape, const Scalar& value, ScalarType dtype) {
  auto node = new_node(kind, OpForm("number"), dtype, shape);
  node->words.push_back(to_word(value, dtype));
  return Lazy(std::move(node));
}

}  // namespace

Lazy input(const Scalar& value, ScalarType dtype) {
  if (c10::isComplexType(dtype)) {
    const c10::complex<double> parts = value.toComplexDouble();
    const ScalarType real_dtype = c10::toRealValueType(dtype);
    return complex(input(parts.real(), real_dtype), input(parts.imag(), real_dtype));
  }
  return number(LazyNode::LazyKind::scalar, {}, value, dtype);
}

Lazy full(IntArrayRef shape, const Scalar& value, ScalarType dtype) {
  for (const int64_t size : shape) {
    require(size >= 0, "sizes that are not negative");
  }
  return number(LazyNode::LazyKind::constant, shape, value, dtype);
}

Lazy lowest(ScalarType dtype) {
  if (!holds_integer(dtype)) {
    return constant(-std::numeric_limits<double>::infinity(), dtype);
  }
  const size_t bits = 8 * c10::elementSize(dtype);
  return constant(c10::isSignedType(dtype) ? static_cast<int64_t>(~0ULL << (bits - 1)) : 0, dtype);
}

Lazy highest(ScalarType dtype) {
  if (!holds_integer(dtype)) {
    return constant(std::numeric_limits<double>::infinity(), dtype);
  }
  const size_t bits = 8 * c10::elementSize(dtype);
  return constant(c10::isSignedType(dtype) ? static_cast<int64_t>(~0ULL >> (65 - bits)) : -1,
                  dtype);
}

Lazy table(IntArrayRef shape, ScalarType dtype, std::span<const std::byte> bytes) {
  require(bytes.size() == c10::multiply_integers(shape) * c10::elementSize(dtype),
          "a table with one element for each position");
  if (bytes.empty()) {
    return zeros(shape, dtype);
  }
  if (dtype == c10::kBool) {
    return table(shape, c10::kByte, bytes).to(c10::kBool);
  }
  auto contents = std::make_unique<TablePayload>();
  contents->bytes.assign(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  auto node = new_node(LazyNode::LazyKind::table, OpForm("table"), dtype, shape);
  node->payload = std::move(contents);
  return Lazy(std::move(node));
}

Lazy iota(IntArrayRef shape, int64_t dim, ScalarType dtype) {
  if (shape.empty()) {
    return zeros(shape, dtype);
  }
  return emit({"stablehlo.iota", "iota_dimension = $int : i64"}, {}, dtype, shape,
              {wrap_dim(dim, static_cast<int64_t>(shape.size()))});
}

}  // namespace firesteel::detail::xla
