#include "firesteel/backends/xla/stablehlo/types.h"

#include <array>

namespace firesteel::detail::xla::stablehlo {

std::string_view to_string(ElementType element) {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"i1", "i8", "i16", "i32", "i64", "ui8", "ui16", "ui32", "ui64", "f8E4M3FN", "f8E5M2", "f16",
       "bf16", "f32", "f64", "complex<f32>", "complex<f64>"});
  return kNames.at(static_cast<size_t>(element));
}

std::string to_string(const RankedType& type) {
  std::string text = "tensor<";
  for (const int64_t size : type.shape) {
    text += std::to_string(size);
    text += 'x';
  }
  text += to_string(type.element);
  return text + '>';
}

}  // namespace firesteel::detail::xla::stablehlo
