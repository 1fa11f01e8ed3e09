// A tile of the result stays in registers while a panel of b, copied to contiguous memory, passes
// by. The order of each sum depends on the sizes and the number of threads alone.

#include "firesteel/backends/cpu/simd/product.h"

namespace FIRESTEEL_SIMD {
namespace {

constexpr int kTileVectors = kPanelWidth / kLanes;

/// Asks for the memory of a matrix ahead of its use, a part at a time.
class Lookahead {
 public:
  Lookahead(Matrix matrix, int64_t rows, int64_t columns, int64_t parts) : run_(matrix.data) {
    const bool by_row = matrix.column_stride == 1;
    if (!by_row && matrix.row_stride != 1) return;
    runs_ = by_row ? rows : columns;
    length_ = by_row ? columns : rows;
    stride_ = by_row ? matrix.row_stride : matrix.column_stride;
    lines_ = min(kMostLines, ceil_div(runs_ * ceil_div(length_, kLine), parts));
  }

  void fetch_part() {
    for (int64_t i = 0; i < lines_ && runs_ > 0; ++i) {
      __builtin_prefetch(run_ + offset_, 0, 2);
      offset_ += kLine;
      if (offset_ < length_) continue;
      offset_ = 0;
      run_ += stride_;
      --runs_;
    }
  }

 private:
  static constexpr int64_t kLine = 16;
  static constexpr int64_t kMostLines = 24;

  const float* run_;
  int64_t runs_ = 0;
  int64_t length_ = 0;
  int64_t stride_ = 0;
  int64_t lines_ = 0;
  int64_t offset_ = 0;
};

template <int kRows, int kVectors, class Last, class F>
FIRESTEEL_INLINE inline void for_each_in_tile(Last last, const F& visit) {
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 4
    for (int i = 0; i + 1 < kVectors; ++i) visit(row, i, Whole{i * kLanes});
    visit(row, kVectors - 1, last);
  }
}

template <int kRows, int kVectors, class Last>
FIRESTEEL_INLINE inline void multiply_tile(const Product& p, int64_t first_row, Last last) {
  Vec sums[kRows][kVectors];
  const auto each = [&](const auto& visit) FIRESTEEL_INLINE {
    for_each_in_tile<kRows, kVectors>(
        last, [&](int row, int i, auto at) FIRESTEEL_INLINE { visit(sums[row][i], row, at); });
  };
  each([](Vec& sum, int, auto) FIRESTEEL_INLINE { sum = zeros(); });

  const float* b = p.b.data;
  const float* a = p.a.data + first_row * p.a.row_stride;
  for (int64_t k = p.depth; k > 0; --k, a += p.a.column_stride, b += p.b.row_stride) {
    for_each_in_tile<kRows, kVectors>(last, [&](int row, int i, auto) FIRESTEEL_INLINE {
      sums[row][i] += a[row * p.a.row_stride] * load(b + i * kLanes);
    });
  }

  const int64_t stride = p.out_stride;
  const int64_t offset = first_row * stride;
  if (const float* bias = p.bias) {
    each([&](Vec& sum, int, auto at) FIRESTEEL_INLINE { sum += at.load(bias); });
  }
  if (const float* addend = p.addend) {
    each([&](Vec& sum, int row, auto at)
             FIRESTEEL_INLINE { sum += at.load(addend + offset + row * stride); });
  }
  if (const float* gate = p.gate) {
    each([&](Vec& sum, int row, auto at)
             FIRESTEEL_INLINE { sum = gated(sum, at.load(gate + offset + row * stride)); });
  }
  if (p.relu) each([](Vec& sum, int, auto) FIRESTEEL_INLINE { sum = relu(sum); });
  float* const out = p.out + offset;
  each([&](Vec& sum, int row, auto at) FIRESTEEL_INLINE { at.store(out + row * stride, sum); });
}

// Eight sums at once keep the processor busy, so a tile of one vector is higher.
template <int kVectors, int kRows = kVectors == 1 ? 8 : kTileRows, class Last>
void multiply_tiles(const Product& panel, Lookahead* next, Last last, int64_t row = 0) {
  for (; row + kRows <= panel.rows; row += kRows) {
    // Two tiles of middle height keep the processor busier than a high and a low one.
    if constexpr (kRows > 4) {
      if (const int64_t left = panel.rows - row; left > kRows && left < 2 * kRows - 2) break;
    }
    if (next != nullptr) next->fetch_part();
    multiply_tile<kRows, kVectors>(panel, row, last);
  }
  if constexpr (kRows > 1) {
    if (row < panel.rows) multiply_tiles<kVectors, kRows - 1>(panel, next, last, row);
  }
}

template <int kVectors>
void multiply_at_most(const Product& panel, Lookahead* next) {
  constexpr int64_t kLast = (kVectors - 1) * kLanes;
  if constexpr (kVectors > 1) {
    if (panel.columns <= kLast) return multiply_at_most<kVectors - 1>(panel, next);
  }
  if constexpr (kVectors == kTileVectors) {
    if (panel.columns == kPanelWidth) return multiply_tiles<kVectors>(panel, next, Whole{kLast});
  }
  multiply_tiles<kVectors>(panel, next, Partial{kLast, panel.columns - kLast});
}

void pack_and_multiply(Product panel, Lookahead* next) {
  alignas(64) float packed[kPanelDepth * kPanelWidth];
  const int64_t width = whole_vectors(panel.columns);
  // Rows that lie far apart are worth copying if several tiles read them, or sooner if they would
  // crowd into a few sets of the cache.
  const bool is_spread = panel.b.row_stride > kPanelWidth &&
                         panel.rows > (panel.b.row_stride % 128 == 0 ? 2 : 6) * kTileRows;
  if (panel.b.column_stride != 1 || panel.columns != width || is_spread) {
    for (int64_t k = 0; panel.columns != width && k < panel.depth; ++k) {
      store(packed + (k + 1) * width - kLanes, zeros());
    }
    copy_matrix(panel.b, panel.depth, panel.columns, packed, width);
    panel.b = {packed, width, 1};
  }
  multiply_at_most<kTileVectors>(panel, next);
}

// The gradient of a weight with few inputs fills few vectors of a tile, and its transpose all.
bool multiply_turned(const Product& product) {
  constexpr int64_t kMostResults = 4096;
  const auto& [rows, columns, depth, a, b, out, out_stride, bias, addend, gate, relu] = product;
  if (a.row_stride != 1 || (columns > kLanes && columns % kLanes == 0) || columns >= 2 * kLanes ||
      rows < 4 * kLanes || rows * columns > kMostResults || depth < 2 * kLanes || bias != nullptr ||
      addend != nullptr || gate != nullptr || relu) {
    return false;
  }
  alignas(64) float turned[kMostResults];
  multiply_here({columns,
                 rows,
                 depth,
                 {b.data, b.column_stride, b.row_stride},
                 {a.data, a.column_stride, 1},
                 turned,
                 rows});
  copy_matrix({turned, 1, rows}, rows, columns, out, out_stride);
  return true;
}

/// Cuts 0 to `size` into even pieces of at most `limit`, which is a multiple of `grain`.
template <class F>
void for_each_piece(int64_t size, int64_t limit, int64_t grain, const F& visit) {
  const int pieces = static_cast<int>(ceil_div(size, limit));
  for (int i = 0; i < pieces; ++i) visit(part_of(size, i, pieces, grain));
}

}  // namespace

void multiply_blocks(const Product& product, float* room) {
  if (suits_dots(product)) return multiply_by_dots(product);
  if (multiply_turned(product)) return;
  if (product.columns <= kPanelWidth && product.depth <= kPanelDepth && room == nullptr) {
    return pack_and_multiply(product, nullptr);
  }
  // A small b is in the cache. Of a large one, the tiles of each panel fetch the next.
  const bool looks_ahead = product.depth * product.columns >= 8192;
  for_each_piece(product.rows, kBlockRows, kTileRows, [&](Range rows) {
    for_each_piece(product.depth, kPanelDepth, kLanes, [&](Range depth) {
      Product slab = part(terms(product, depth), rows, {0, product.columns});
      if (room != nullptr) {
        copy_matrix(slab.a, slab.rows, slab.depth, room, kPackedRow);
        slab.a = {room, kPackedRow, 1};
      }
      const Product later = terms(product, {depth.end, min(product.depth, depth.end + slab.depth)});
      for_each_piece(slab.columns, kPanelWidth, kLanes, [&](Range columns) {
        const Product panel = part(slab, {0, slab.rows}, columns);
        if (!looks_ahead) return pack_and_multiply(panel, nullptr);
        const Product rest =
            columns.end < slab.columns ? part(slab, {}, {columns.end, slab.columns}) : later;
        Lookahead next(rest.b, rest.depth, min(rest.columns, kPanelWidth),
                       ceil_div(slab.rows, kTileRows));
        pack_and_multiply(panel, &next);
      });
    });
  });
}

void multiply_panel(const Product& panel) { multiply_at_most<kTileVectors>(panel, nullptr); }

void multiply_here(const Product& product) { multiply_blocks(product, nullptr); }

}  // namespace FIRESTEEL_SIMD
