#pragma once

#include <c10/core/Scalar.h>

#include <span>

#include "firesteel/backends/xla/lazy/lazy.h"

/// Lazies that have no operands. A constant is part of the program, so a new one is a new compile.
/// An input is sent with each execution, so it may change freely.
namespace firesteel::detail::xla {

using c10::Scalar;

/// A 0-dimensional input. Use it for every number that comes from the caller and may change.
Lazy input(const Scalar& value, ScalarType dtype);

/// A constant with `value` throughout.
Lazy full(IntArrayRef shape, const Scalar& value, ScalarType dtype);

inline Lazy constant(const Scalar& value, ScalarType dtype) { return full({}, value, dtype); }
inline Lazy zeros(IntArrayRef shape, ScalarType dtype) { return full(shape, 0, dtype); }
inline Lazy zeros_like(const Lazy& x) { return full(x.shape(), 0, x.dtype()); }
inline Lazy full_like(const Lazy& x, const Scalar& value) {
  return full(x.shape(), value, x.dtype());
}

/// The least and the greatest value of `dtype`, as constants: infinities for floating types.
Lazy lowest(ScalarType dtype);
Lazy highest(ScalarType dtype);

/// A small constant from its row-major elements.
Lazy table(IntArrayRef shape, ScalarType dtype, std::span<const std::byte> bytes);

template <class T>
Lazy table(IntArrayRef shape, const std::vector<T>& elements) {
  return table(shape, c10::CppTypeToScalarType<T>::value, std::as_bytes(std::span(elements)));
}

/// Each element's index along `dim`. A TPU computes faster with 32-bit integers.
Lazy iota(IntArrayRef shape, int64_t dim, ScalarType dtype = c10::kInt);

/// Whether a node of `dtype` keeps its number as an integer, and not as a double's bits.
inline bool holds_integer(ScalarType dtype) {
  return c10::isIntegralType(dtype, /*includeBool=*/true);
}

}  // namespace firesteel::detail::xla
