#pragma once

#include "firesteel/backends/cpu/simd/image/prefetcher.h"

namespace FIRESTEEL_SIMD {

/// A matrix product that finds its elements through tables, so that it reads an image in place:
/// `out[out_rows[i] + j]` is the sum over k of `a[a_rows[i] + a_columns[k]] * b[k * b_stride + j]`.
struct IndexedProduct {
  int64_t rows;
  int64_t columns;  ///< Of one panel.
  int64_t depth;
  const float* a;
  const int32_t* a_rows;
  const int32_t* a_columns;
  const float* b;  ///< Its rows are read in whole vectors.
  int64_t b_stride;
  float* out;
  const int32_t* out_rows;
  bool accumulates = false;
  const float* bias = nullptr;
  bool relu = false;
};

/// It runs on the calling thread.
void multiply_indexed(const IndexedProduct& product, BlockFetcher* ahead = nullptr);

/// Cuts the columns into panels, each of which is narrow enough to stay in registers.
template <class F>
void for_each_panel(int64_t columns, const F& visit) {
  const int64_t vectors = ceil_div(columns, kLanes);
  // AVX2 has half as many registers as the others: its panels have two vectors, or three.
  for (int64_t begin = 0, left = vectors; left > 0;) {
    const int64_t taken =
        kLanes == 8 ? (left > 3 ? 2 : left) : (left == 5 || left == 6 ? 3 : min(left, 4));
    visit(Range{begin, min(columns, begin + taken * kLanes)});
    begin += taken * kLanes;
    left -= taken;
  }
}

/// Writes the multiples of `step` to a table.
inline void list_steps(int64_t count, int64_t step, int32_t* table) {
  for (int64_t i = 0; i < count; ++i) table[i] = static_cast<int32_t>(i * step);
}

}  // namespace FIRESTEEL_SIMD
