#pragma once

// Moves one tile of a loop between a tensor and a register, in which it is contiguous.

#include "firesteel/backends/cpu/simd/simd.h"

namespace FIRESTEEL_SIMD {

struct TileShape {
  int64_t columns;
  int64_t rows;
  int64_t planes;

  int64_t size() const { return columns * rows * planes; }

  /// Calls `visit(offset in the tensor, offset in the register)` for each row.
  template <class F>
  FIRESTEEL_INLINE void for_each_row(const LoopTensor& tensor, const F& visit) const {
    const int64_t row_stride = tensor.strides[1];
    const int64_t plane_stride = tensor.strides[2];
    const TileShape shape = *this;  // A copy, which no store can change.
    for (int64_t plane = 0, inner = 0; plane < shape.planes; ++plane) {
      for (int64_t row = 0; row < shape.rows; ++row, inner += shape.columns) {
        visit(plane * plane_stride + row * row_stride, inner);
      }
    }
  }
};

/// `first` is the offset of the tile in the tensor. It may write a vector beyond the tile's end.
void read_tile(const LoopTensor& tensor, int64_t first, TileShape shape, float* to);
void write_tile(const float* from, TileShape shape, const LoopTensor& tensor, int64_t first);

}  // namespace FIRESTEEL_SIMD
