#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

namespace firesteel::detail {

/// A finite number of `source` that lies outside the range of `type`, if there is one.
std::optional<double> number_out_of_range(const at::Tensor& source, at::ScalarType type);

}  // namespace firesteel::detail
