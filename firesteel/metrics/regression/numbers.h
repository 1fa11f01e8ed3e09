#pragma once

#include "firesteel/metrics/common.h"

namespace firesteel::detail {

/// A batch of one number for each sample. `keep` is undefined if there is no mask.
struct Numbers {
  at::Tensor y_pred;
  at::Tensor y;
  at::Tensor keep;
};

/// Reads `[N]` or `[N, 1]` as float64 of `[N]`.
inline Numbers read_numbers(const MetricInput& input) {
  require_pair(input);
  const auto is_column = [](const at::Tensor& x) {
    return x.dim() == 1 || (x.dim() == 2 && x.size(1) == 1);
  };
  if (!is_column(input.y_pred) || !is_column(input.y) || input.y_pred.size(0) != input.y.size(0)) {
    expected("y_pred and y of shape [N] or [N, 1], got ", input.y_pred.sizes(), " and ",
             input.y.sizes());
  }
  const at::Tensor keep = mask_of(input, input.y.sizes());
  return {widen(input.y_pred).flatten().to(at::kDouble), widen(input.y).flatten().to(at::kDouble),
          keep.defined() ? keep.flatten() : keep};
}

inline void store_numbers(MetricState& state, const MetricInput& input) {
  const auto [y_pred, y, keep] = read_numbers(input);
  store_samples(state, {y_pred, y}, keep);
}

}  // namespace firesteel::detail
