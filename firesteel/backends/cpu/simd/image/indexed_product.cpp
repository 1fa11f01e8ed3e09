#include "firesteel/backends/cpu/simd/image/indexed_product.h"

namespace FIRESTEEL_SIMD {
namespace {

// Rows beyond `count` repeat the last one, and are not stored.
template <int kRows, int kVectors, class Last>
FIRESTEEL_INLINE inline void multiply_rows(const IndexedProduct& p, int64_t first, int64_t count,
                                           Last last) {
  const float* a[kRows];
  Vec sums[kRows][kVectors];
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row) {
    const int64_t i = first + min(row, count - 1);
    a[row] = p.a + p.a_rows[i];
#pragma GCC unroll 4
    for (int j = 0; j < kVectors; ++j) {
      sums[row][j] = zeros();
      if (j * kLanes % 16 == 0) __builtin_prefetch(p.out + p.out_rows[i] + j * kLanes);
    }
  }

  const float* b = p.b;
  const int64_t b_stride = p.b_stride;
  const int32_t* const end = p.a_columns + p.depth;
  for (const int32_t* column = p.a_columns; column != end; ++column, b += b_stride) {
    const int64_t k = *column;
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) sums[row][j] += a[row][k] * load(b + j * kLanes);
    }
  }

  float* const out = p.out;
  const int32_t* const out_rows = p.out_rows + first;
  const auto each = [&](const auto& visit) FIRESTEEL_INLINE {
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
      if (row >= count) continue;
      float* const to = out + out_rows[row];
#pragma GCC unroll 4
      for (int j = 0; j + 1 < kVectors; ++j) visit(sums[row][j], to, Whole{j * kLanes});
      visit(sums[row][kVectors - 1], to, last);
    }
  };
  const float* const bias = p.bias;
  const bool accumulates = p.accumulates;
  const bool has_relu = p.relu;
  // The rows of `out` may overlap, so each is stored before the next is read.
  if (bias != nullptr || has_relu) {
    each([&](Vec sum, float* to, auto at) FIRESTEEL_INLINE {
      if (accumulates) sum += at.load(to);
      if (bias != nullptr) sum += at.load(bias);
      at.store(to, has_relu ? relu(sum) : sum);
    });
  } else if (accumulates) {
    each([](Vec sum, float* to, auto at) FIRESTEEL_INLINE { at.store(to, sum + at.load(to)); });
  } else {
    each([](Vec sum, float* to, auto at) FIRESTEEL_INLINE { at.store(to, sum); });
  }
}

template <int kVectors, class Last>
__attribute__((noinline)) void multiply_all_rows(const IndexedProduct& p, BlockFetcher* ahead,
                                                 Last last) {
  constexpr bool kIsTight = kLanes == 8 && kVectors == 3;
  constexpr int kLow = kIsTight ? 3 : 4;
  constexpr int kHigh = kIsTight ? 3 : kVectors <= (kLanes == 8 ? 1 : 2) ? 8 : 6;
  int64_t row = 0;
  if constexpr (kHigh > kLow) {
    for (; p.rows - row >= kHigh &&
           (kHigh == 2 * kLow || p.rows - row > 2 * kLow || p.rows - row == kHigh);
         row += kHigh) {
      if (ahead != nullptr) ahead->fetch(kHigh * kVectors * p.depth);
      multiply_rows<kHigh, kVectors>(p, row, kHigh, last);
    }
  }
  for (; row < p.rows; row += kLow) {
    if (ahead != nullptr) ahead->fetch(kLow * kVectors * p.depth);
    multiply_rows<kLow, kVectors>(p, row, min(kLow, p.rows - row), last);
  }
}

template <int kVectors>
void multiply_vectors(const IndexedProduct& p, BlockFetcher* ahead) {
  constexpr int64_t kLast = (kVectors - 1) * kLanes;
  if constexpr (kVectors > 1) {
    if (p.columns <= kLast) return multiply_vectors<kVectors - 1>(p, ahead);
  }
  if (p.columns == kLast + kLanes) return multiply_all_rows<kVectors>(p, ahead, Whole{kLast});
  multiply_all_rows<kVectors>(p, ahead, Partial{kLast, p.columns - kLast});
}

}  // namespace

// A slab of b stays in the nearest cache while the rows pass. Short sums also round less.
void multiply_indexed(const IndexedProduct& product, BlockFetcher* ahead) {
  constexpr int kMostVectors = kLanes == 8 ? 3 : 4;
  constexpr int64_t kMostDepth = 256;
  if (product.depth <= kMostDepth) return multiply_vectors<kMostVectors>(product, ahead);
  const int slabs = static_cast<int>(ceil_div(product.depth, kMostDepth));
  for (int i = 0; i < slabs; ++i) {
    const Range terms = part_of(product.depth, i, slabs);
    IndexedProduct slab = product;
    slab.depth = length(terms);
    slab.a_columns += terms.begin;
    slab.b += terms.begin * slab.b_stride;
    if (i > 0) slab.accumulates = true;
    if (i + 1 < slabs) {
      slab.bias = nullptr;
      slab.relu = false;
    }
    multiply_vectors<kMostVectors>(slab, ahead);
  }
}

}  // namespace FIRESTEEL_SIMD
