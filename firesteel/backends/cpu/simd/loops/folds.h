#pragma once

#include "firesteel/backends/cpu/simd/loops/tiles.h"

namespace FIRESTEEL_SIMD {

/// One share's part of a folded result. A few values at a time are combined as floats, and those
/// in double precision, so that the error of a sum does not grow with its length.
struct Folder {
  const LoopTensor* result;
  /// One for each element of the result. Null if each row of a tile makes one of them alone.
  double* totals;
  /// For a result that runs along a tile's rows: the last rows that fell on the same elements.
  float* recent;
  int64_t recent_first;
  int64_t recent_size;
  int64_t recent_rows;

  static bool needs_totals(const FusedLoop& loop, const LoopTensor& result);

  void start();
  void add_tile(const float* values, TileShape whole, int64_t first);
  void flush();
  /// Writes these elements of the result from the totals of all shares, `stride` apart.
  static void finish(const LoopTensor& result, Range elements, double* totals, int shares,
                     int64_t stride);
};

}  // namespace FIRESTEEL_SIMD
