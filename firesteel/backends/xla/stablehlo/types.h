#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace firesteel::detail::xla::stablehlo {

enum class ElementType : uint8_t {
  i1,
  i8,
  i16,
  i32,
  i64,
  ui8,
  ui16,
  ui32,
  ui64,
  f8e4m3fn,
  f8e5m2,
  f16,
  bf16,
  f32,
  f64,
  c64,
  c128
};

struct RankedType {
  ElementType element;
  std::vector<int64_t> shape;
};

/// As MLIR spells them: "f32" and "tensor<2x3xf32>".
std::string_view to_string(ElementType element);
std::string to_string(const RankedType& type);

}  // namespace firesteel::detail::xla::stablehlo
