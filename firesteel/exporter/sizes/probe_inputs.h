#pragma once

// Makes inputs of other sizes from the examples.

#include <ATen/core/Tensor.h>

#include <optional>
#include <vector>

#include "firesteel/graph/model/model_graph.h"

namespace firesteel::detail::exporting {

/// The size of each dynamic axis.
using AxisSizes = std::vector<int64_t>;

enum class ProbeValues : uint8_t {
  example,  ///< The example's, repeated or cut.
  nearby,   ///< Those, with each real number made smaller by a random part.
  random,   ///< Integers within the example's range, and real numbers of both signs.
  zeros,
  ones,
};

struct InputSpace {
  std::vector<at::Tensor> examples;
  std::vector<graph::SizeSymbol> axes;
  /// For each dimension of each example, an index of `axes` if it is dynamic.
  std::vector<std::vector<std::optional<size_t>>> dims;

  AxisSizes example_sizes() const;
  bool allows(size_t axis, int64_t size) const;
  std::vector<int64_t> shape_of(size_t input, const AxisSizes& sizes) const;
  /// As "batch = 3, length = 8".
  std::string describe(const AxisSizes& sizes) const;
  /// The same arguments give the same tensors. It takes nothing from the program's generators.
  std::vector<at::Tensor> inputs(const AxisSizes& sizes, ProbeValues values) const;
};

}  // namespace firesteel::detail::exporting
