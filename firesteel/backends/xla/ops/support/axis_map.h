#pragma once

#include <vector>

#include "firesteel/backends/xla/ops/support/common.h"

namespace firesteel::detail::xla {

/// A sparse linear map along one dimension: each output is a weighted sum of a few inputs. Padding,
/// interpolation, adaptive pooling and unfolding are one such map for each dimension, and their
/// backward passes are the transposed maps, so none needs a scatter.
struct AxisMap {
  struct Tap {
    int64_t input;
    double weight = 1;
  };

  /// `taps_of(output)` gives a vector of Tap.
  template <class F>
  static AxisMap of(int64_t inputs, int64_t outputs, const F& taps_of) {
    require(inputs > 0 && outputs > 0, "elements on both sides");
    AxisMap map{inputs, {}};
    for (int64_t output = 0; output < outputs; ++output) map.rows.push_back(taps_of(output));
    return map;
  }

  AxisMap transposed() const;
  Lazy apply(const Lazy& x, int64_t dim) const;

  int64_t inputs;
  std::vector<std::vector<Tap>> rows;
};

using Taps = std::vector<AxisMap::Tap>;
using AxisMaps = std::vector<AxisMap>;

/// Applies one map to each of the last dimensions of `x`, or with `backward` its transpose.
Lazy apply_maps(const Lazy& x, const AxisMaps& maps, bool backward = false);

}  // namespace firesteel::detail::xla
