// A product with few rows or few columns, as dot products along contiguous memory. Nothing is
// copied, and no lane is idle.

#include "firesteel/backends/cpu/simd/simd.h"

namespace FIRESTEEL_SIMD {
namespace {

/// Lane i of the result is the sum of the lanes of vector i.
FIRESTEEL_INLINE inline Vec sums_of_each(Vec (&sums)[kLanes]) {
#pragma GCC unroll 4
  for (int64_t count = kLanes / 2; count > 0; count /= 2) {
#pragma GCC unroll 8
    for (int64_t i = 0; i < count; ++i) {
      sums[i] = hn::ConcatEven(kFloats, sums[2 * i + 1], sums[2 * i]) +
                hn::ConcatOdd(kFloats, sums[2 * i + 1], sums[2 * i]);
    }
  }
  return sums[0];
}

/// A tile has as many elements as a vector has lanes. Beyond an edge it repeats the last line.
template <int kRows, int kColumns = kLanes / kRows>
FIRESTEEL_INLINE inline void dot_tile(const Product& p, int64_t row, int64_t column) {
  const float* a[kRows];
  const float* b[kColumns];
#pragma GCC unroll 16
  for (int i = 0; i < kRows; ++i) a[i] = p.a.data + min(row + i, p.rows - 1) * p.a.row_stride;
#pragma GCC unroll 16
  for (int i = 0; i < kColumns; ++i) {
    b[i] = p.b.data + min(column + i, p.columns - 1) * p.b.column_stride;
  }
  Vec sums[kLanes];
#pragma GCC unroll 16
  for (Vec& sum : sums) sum = zeros();
  for_each_vector(p.depth, [&](auto at) FIRESTEEL_INLINE {
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) sums[i] += at.load(a[i / kColumns]) * at.load(b[i % kColumns]);
  });
  using Line = hn::FixedTag<float, kColumns>;
  float results[kLanes];
  store(results, sums_of_each(sums));
  const int64_t columns = min(kColumns, p.columns - column);
  for (int64_t i = 0; i < min(kRows, p.rows - row); ++i) {
    float* const out = p.out + (row + i) * p.out_stride + column;
    if (columns == kColumns && p.addend == nullptr && p.gate == nullptr) {
      auto sum = hn::LoadU(Line(), results + i * kColumns);
      if (p.bias != nullptr) sum = sum + hn::LoadU(Line(), p.bias + column);
      hn::StoreU(p.relu ? hn::IfThenZeroElse(sum < hn::Zero(Line()), sum) : sum, Line(), out);
      continue;
    }
    for (int64_t j = 0; j < columns; ++j) {
      float sum = results[i * kColumns + j];
      if (p.bias != nullptr) sum += p.bias[column + j];
      if (p.addend != nullptr) sum += p.addend[out - p.out + j];
      const bool is_shut =
          (p.gate != nullptr && p.gate[out - p.out + j] <= 0) || (p.relu && sum < 0);
      out[j] = is_shut ? 0 : sum;
    }
  }
}

template <int kRows>
void dot_tiles(const Product& product) {
  constexpr int kColumns = kLanes / kRows;
  for (int64_t row = 0; row < product.rows; row += kRows) {
    for (int64_t column = 0; column < product.columns; column += kColumns) {
      dot_tile<kRows>(product, row, column);
    }
  }
}

}  // namespace

bool suits_dots(const Product& product) {
  if (product.a.column_stride != 1 || product.b.row_stride != 1) return false;
  return product.rows <= 4 ? product.depth >= 4
                           : 4 * product.columns <= 3 * kLanes && product.depth >= 2 * kLanes;
}

void multiply_by_dots(const Product& product) {
  if (product.rows == 1) return dot_tiles<1>(product);
  if (product.rows == 2) return dot_tiles<2>(product);
  product.columns == 1 ? dot_tiles<kLanes>(product) : dot_tiles<4>(product);
}

}  // namespace FIRESTEEL_SIMD
