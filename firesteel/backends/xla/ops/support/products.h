#pragma once

#include "firesteel/backends/xla/lazy/structured.h"

/// How each kind of device is asked to multiply, in matrix products and in convolutions.
namespace firesteel::detail::xla {

/// For a product in the dtype that PyTorch sums in. float32 is multiplied in float32, unless
/// LibTorch's float32 matmul precision was lowered.
ProductOptions wide_product(ScalarType operands);

/// The same for a product that is to be rounded to the dtype of its operands, which it may come
/// out in. Half and bfloat16 are still summed in float32.
ProductOptions rounded_product(ScalarType operands);

}  // namespace firesteel::detail::xla
