#include "firesteel/backends/xla/ops/support/products.h"

#include <ATen/Context.h>

#include "firesteel/backends/xla/runtime/client.h"

namespace firesteel::detail::xla {
namespace {

at::Float32MatmulPrecision chosen_float32_precision() {
  try {
    return at::globalContext().float32MatmulPrecision();
  } catch (const c10::Error&) {
    // It was set for one back end only, and so not for this one.
    return at::Float32MatmulPrecision::HIGHEST;
  }
}

ProductPrecision precision_for(ScalarType operands) {
  using enum ProductPrecision;
  if (operands == c10::kDouble) return highest;
  // A TPU would multiply half as bfloat16.
  if (operands == c10::kHalf) return is_gpu() ? fastest : highest;
  if (operands != c10::kFloat) return fastest;
  const at::Float32MatmulPrecision chosen = chosen_float32_precision();
  if (chosen == at::Float32MatmulPrecision::HIGHEST) return highest;
  // "high" allows TF32, which the kernels that XLA writes for a GPU use only as the fastest.
  return chosen == at::Float32MatmulPrecision::HIGH && !is_gpu() ? high : fastest;
}

}  // namespace

ProductOptions wide_product(ScalarType operands) {
  return {opmath(operands), precision_for(operands)};
}

// For a GPU, XLA widens the operands of a convolution to its result's dtype, and writes out a
// product that cuBLAS makes before it rounds it.
ProductOptions rounded_product(ScalarType operands) {
  return {is_gpu() ? operands : opmath(operands), precision_for(operands)};
}

}  // namespace firesteel::detail::xla
