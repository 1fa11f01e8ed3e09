#pragma once

// Writes at indices. All become ScatterElements, in which an index may come more than once.

#include "firesteel/formats/onnx/builder/operations.h"

namespace firesteel::detail::onnx::math {

struct Scattering {
  /// Empty to overwrite, or PyTorch's "sum", "prod", "mean", "amax" or "amin".
  std::string reduction;
  bool includes_self = true;
};

/// `x`, `index` and `updates` have one rank above 0, and the last two have one shape.
Wire scatter(const Wire& x, int64_t dim, const Wire& index, const Wire& updates,
             const Scattering& how = {});

/// Writes whole slices, at the places along `dim` that `index` lists. `updates` is broadcast to the
/// shape of `take(x, dim, index)`.
Wire scatter_slices(const Wire& x, int64_t dim, const Wire& index, const Wire& updates,
                    const Scattering& how = {});

}  // namespace firesteel::detail::onnx::math
