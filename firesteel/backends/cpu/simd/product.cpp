// A tile of the result stays in registers while a panel of b, copied to contiguous memory, passes
// by. The order of each sum depends on the sizes and the number of threads alone.

#include "firesteel/backends/cpu/simd/simd.h"

namespace FIRESTEEL_SIMD {
namespace {

constexpr int kTileRows = 6;
constexpr int kTileVectors = kPanelWidth / kLanes;
constexpr int64_t kPanelDepth = 256;
// The rows of a that stay in the second-level cache while the panels pass.
constexpr int64_t kBlockRows = 96 * kTileRows;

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

/// `product` cut down to these rows and columns of its result.
Product part(Product product, Range rows, Range columns) {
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
FIRESTEEL_INLINE inline void multiply_tile(const Product& p, Runs runs, int64_t first_row,
                                           Last last) {
  Vec sums[kRows][kVectors];
  const auto each = [&](const auto& visit) FIRESTEEL_INLINE {
    for_each_in_tile<kRows, kVectors>(
        last, [&](int row, int i, auto at) FIRESTEEL_INLINE { visit(sums[row][i], row, at); });
  };
  each([](Vec& sum, int, auto) FIRESTEEL_INLINE { sum = zeros(); });

  const float* b = p.b.data;
  for (int64_t run = 0; run < runs.count; ++run) {
    const float* a = p.a.data + first_row * p.a.row_stride + run * runs.stride;
    for (int64_t k = p.depth; k > 0; --k, a += p.a.column_stride, b += p.b.row_stride) {
      for_each_in_tile<kRows, kVectors>(last, [&](int row, int i, auto) FIRESTEEL_INLINE {
        sums[row][i] += a[row * p.a.row_stride] * load(b + i * kLanes);
      });
    }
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
void multiply_tiles(const Product& panel, Runs runs, Lookahead* next, Last last, int64_t row = 0) {
  for (; row + kRows <= panel.rows; row += kRows) {
    // Two tiles of middle height keep the processor busier than a high and a low one.
    if constexpr (kRows > 4) {
      if (const int64_t left = panel.rows - row; left > kRows && left < 2 * kRows - 2) break;
    }
    if (next != nullptr) next->fetch_part();
    multiply_tile<kRows, kVectors>(panel, runs, row, last);
  }
  if constexpr (kRows > 1) {
    if (row < panel.rows) multiply_tiles<kVectors, kRows - 1>(panel, runs, next, last, row);
  }
}

template <int kVectors>
void multiply_at_most(const Product& panel, Runs runs, Lookahead* next) {
  constexpr int64_t kLast = (kVectors - 1) * kLanes;
  if constexpr (kVectors > 1) {
    if (panel.columns <= kLast) return multiply_at_most<kVectors - 1>(panel, runs, next);
  }
  if constexpr (kVectors == kTileVectors) {
    if (panel.columns == kPanelWidth)
      return multiply_tiles<kVectors>(panel, runs, next, Whole{kLast});
  }
  multiply_tiles<kVectors>(panel, runs, next, Partial{kLast, panel.columns - kLast});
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
  multiply_at_most<kTileVectors>(panel, {}, next);
}

/// `product` cut down to these terms of its sums. The terms before them are in `out` already.
Product terms(Product product, Range depth) {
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

/// Cuts 0 to `size` into even pieces of at most `limit`, which is a multiple of `grain`.
template <class F>
void for_each_piece(int64_t size, int64_t limit, int64_t grain, const F& visit) {
  const int pieces = static_cast<int>(ceil_div(size, limit));
  for (int i = 0; i < pieces; ++i) visit(part_of(size, i, pieces, grain));
}

// Packing b costs about as much as this many rows of the result.
constexpr int64_t kRowsOfPacking = 12;

int64_t cycles_of(const Product& product) {
  return cycles_of_products((product.rows + kRowsOfPacking) * whole_vectors(product.columns) *
                            product.depth);
}

// Each share packs its columns of b and reads its rows of a, so the cut is chosen for the least of
// both.
int shares_down(const Product& product, int shares) {
  const auto cost = [&](int down) {
    const int64_t rows = ceil_div(product.rows, down);
    const int64_t columns = ceil_div(product.columns, kLanes * (shares / down)) * kLanes;
    return (rows + kRowsOfPacking) * (columns + 4);
  };
  if (product.rows >= 16 * kTileRows * shares) return shares;
  int best = shares;
  for (int down = 1; down < shares; ++down) {
    if (shares % down == 0 && cost(down) < cost(best)) best = down;
  }
  return best;
}

// A row of a's copy: the depth of a panel, and a line that keeps the rows in different cache sets.
constexpr int64_t kPackedRow = kPanelDepth + 16;

/// With `room` for a block of rows, a is copied there, so that its rows are contiguous.
void multiply_blocks(const Product& product, float* room) {
  if (suits_dots(product)) return multiply_by_dots(product);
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

// A small result of a long sum, as a weight's gradient is. Each share takes some of the terms, so
// that it reads only its own part of both operands.
void multiply_by_terms(const Product& product, int shares) {
  const int64_t size = whole_vectors(product.rows * product.columns);
  const Scratch sums((shares - 1) * size);
  for_each_share(shares, [&](int share) {
    Product own = terms(product, part_of(product.depth, share, shares, kLanes));
    if (share > 0) {
      own.out = sums.data + (share - 1) * size;
      own.out_stride = product.columns;
      own.addend = nullptr;
    }
    multiply_blocks(own, nullptr);
  });
  for_each_index(product.rows, shares_for_pass(shares * size, 4), [&](int64_t row) {
    for (int i = 0; i + 1 < shares; ++i) {
      add_to(product.out + row * product.out_stride, sums.data + i * size + row * product.columns,
             product.columns);
    }
  });
}

}  // namespace

void multiply_panel(const Product& panel, Runs runs) {
  multiply_at_most<kTileVectors>(panel, runs, nullptr);
}

void multiply_here(const Product& product) { multiply_blocks(product, nullptr); }

void multiply(const Product& product) {
  const int shares = shares_for(cycles_of(product));
  if (shares > 1 && product.gate == nullptr && !product.relu &&
      product.depth >= shares * max(product.rows, product.columns) &&
      product.depth >= shares * 128) {
    return multiply_by_terms(product, shares);
  }
  const int down = shares == 1 ? 1 : shares_down(product, shares);
  // The copy pays if a tile's reads would lie far apart, and many panels use them.
  const bool packs =
      product.a.column_stride >= 256 && product.depth >= 128 &&
      product.columns >= (product.a.column_stride % 512 == 0 ? 4 * kPanelWidth : 256);
  if (shares == 1 && !packs) return multiply_blocks(product, nullptr);
  const int64_t room_size = packs ? min(product.rows, kBlockRows) * kPackedRow : 0;
  const Scratch room(shares * room_size);
  // Cores are seldom equally fast, so a thread that is done takes the last pieces of other shares.
  constexpr int kMostShares = 64;
  constexpr int kPieces = 4;
  const bool balances =
      shares > 1 && shares <= kMostShares && cycles_of(product) >= shares * 100'000L;
  int taken[kMostShares] = {};
  for_each_share(shares, [&](int own) {
    float* const own_room = packs ? room.data + own * room_size : nullptr;
    const auto part_of_share = [&](int share) {
      return part(product, part_of(product.rows, share % down, down, 2),
                  part_of(product.columns, share / down, shares / down, kLanes));
    };
    if (!balances) return multiply_blocks(part_of_share(own), own_room);
    for (int i = 0; i < shares; ++i) {
      const int share = (own + i) % shares;
      const Product whole = part_of_share(share);
      for (int piece = 0;
           (piece = __atomic_fetch_add(&taken[share], 1, __ATOMIC_RELAXED)) < kPieces;) {
        // The first piece is five eighths, and each other one eighth.
        Range columns = part_of(whole.columns, 8 - kPieces + piece, 8, kPanelWidth);
        if (piece == 0) columns.begin = 0;
        if (columns.begin == columns.end) continue;
        multiply_blocks(part(whole, {0, whole.rows}, columns), piece == 0 ? own_room : nullptr);
      }
    }
  });
}

void multiply_stacks(const Products& products) {
  const int shares = shares_for(products.count * cycles_of(products.first));
  const bool shares_each = products.count < shares;
  for_each_index(products.count, shares_each ? 1 : shares, [&](int64_t i) {
    Product product = products.first;
    product.a.data += i * products.a_stride;
    product.b.data += i * products.b_stride;
    product.out += i * product.rows * product.out_stride;
    shares_each ? multiply(product) : multiply_here(product);
  });
}

}  // namespace FIRESTEEL_SIMD
