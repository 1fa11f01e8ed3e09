#pragma once

// What the products of one thread and their sharing among threads have in common.

#include "firesteel/backends/cpu/simd/simd.h"

namespace FIRESTEEL_SIMD {

inline constexpr int kTileRows = 6;
inline constexpr int64_t kPanelDepth = 256;
// The rows of a that stay in the second-level cache while the panels pass.
inline constexpr int64_t kBlockRows = 96 * kTileRows;

/// `product` cut down to these rows and columns of its result.
inline Product part(Product product, Range rows, Range columns) {
  const int64_t offset = rows.begin * product.out_stride + columns.begin;
  product.rows = rows.end - rows.begin;
  product.columns = columns.end - columns.begin;
  product.a.data += rows.begin * product.a.row_stride;
  product.b.data += columns.begin * product.b.column_stride;
  product.out += offset;
  if (product.bias != nullptr) product.bias += columns.begin;
  if (product.addend != nullptr) product.addend += offset;
  if (product.gate != nullptr) product.gate += offset;
  return product;
}

/// `product` cut down to these terms of its sums. The terms before them are in `out` already.
inline Product terms(Product product, Range depth) {
  if (depth.begin > 0) {
    product.bias = nullptr;
    product.addend = product.out;
  }
  if (depth.end < product.depth) {
    product.gate = nullptr;
    product.relu = false;
  }
  product.depth = depth.end - depth.begin;
  product.a.data += depth.begin * product.a.column_stride;
  product.b.data += depth.begin * product.b.row_stride;
  return product;
}

// A row of a's copy: the depth of a panel, and a line that keeps the rows in different cache sets.
inline constexpr int64_t kPackedRow = kPanelDepth + 16;

/// With `room` for a block of rows, a is copied there, so that its rows are contiguous.
void multiply_blocks(const Product& product, float* room);

}  // namespace FIRESTEEL_SIMD
