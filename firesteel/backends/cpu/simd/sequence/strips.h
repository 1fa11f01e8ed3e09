#pragma once

// Products whose result is a strip of one or two vectors, for operands that are in the cache.

#include "firesteel/backends/cpu/simd/simd.h"

namespace FIRESTEEL_SIMD {

inline constexpr int64_t kStripWidth = 2 * kLanes;

/// Rows whose memory is asked for ahead of its use, a few in each tile of a product.
class RowsAhead {
 public:
  explicit RowsAhead(int64_t width) : width_(width) {}

  void add(const float* first, int64_t count, int64_t stride) {
    if (count > 0) lists_[size_++] = {first, count, stride};
  }

  FIRESTEEL_INLINE void fetch_some() {
    if (size_ == 0) return;
    List& list = lists_[size_ - 1];
    const int64_t count = min(list.count, kLanes);
    for (int64_t row = 0; row < count; ++row, list.next += list.stride) {
      for (int64_t i = 0; i < width_; i += kLine) __builtin_prefetch(list.next + i, 0, 2);
    }
    list.count -= count;
    if (list.count == 0) --size_;
  }

 private:
  static constexpr int64_t kLine = 16;
  struct List {
    const float* next;
    int64_t count;
    int64_t stride;
  };

  int64_t width_;
  int size_ = 0;
  List lists_[8];
};

/// `out = a b`, where the rows of `b` and of `out` are `stride` apart.
struct StripProduct {
  int64_t rows;
  int64_t depth;
  Matrix a;
  const float* b;
  float* out;
  int64_t stride;
  bool adds;  ///< To what `out` holds.
};

template <int kRows, int kVectors>
FIRESTEEL_INLINE inline void multiply_strip_tile(const StripProduct p, int64_t first_row) {
  Vec sums[kRows][kVectors];
  const auto each = [&](const auto& visit) FIRESTEEL_INLINE {
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 2
      for (int i = 0; i < kVectors; ++i) visit(sums[row][i], row, Whole{i * kLanes});
    }
  };
  each([](Vec& sum, int, Whole) FIRESTEEL_INLINE { sum = zeros(); });
  const float* a = p.a.data + first_row * p.a.row_stride;
  const float* b = p.b;
  for (int64_t k = p.depth; k > 0; --k, a += p.a.column_stride, b += p.stride) {
    each([&](Vec& sum, int row, Whole at)
             FIRESTEEL_INLINE { sum += a[row * p.a.row_stride] * at.load(b); });
  }
  float* const out = p.out + first_row * p.stride;
  if (p.adds) {
    each([&](Vec& sum, int row, Whole at)
             FIRESTEEL_INLINE { sum += at.load(out + row * p.stride); });
  }
  each([&](Vec& sum, int row, Whole at) FIRESTEEL_INLINE { at.store(out + row * p.stride, sum); });
}

template <int kVectors>
FIRESTEEL_INLINE inline void multiply_strip(const StripProduct p, RowsAhead& ahead) {
  constexpr int kRows = kLanes == 8 && kVectors == 2 ? 6 : 8;
  int64_t row = 0;
  // The last 8 rows are better as 4 and 4 than as 6 and 2.
  for (; row + kRows <= p.rows && (kRows == 8 || row + 8 != p.rows); row += kRows) {
    ahead.fetch_some();
    multiply_strip_tile<kRows, kVectors>(p, row);
  }
  for (; row + 4 <= p.rows; row += 4) multiply_strip_tile<4, kVectors>(p, row);
  for (; row < p.rows; ++row) multiply_strip_tile<1, kVectors>(p, row);
}

}  // namespace FIRESTEEL_SIMD
