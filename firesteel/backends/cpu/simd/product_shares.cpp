// Cuts a product into parts for the threads.

#include "firesteel/backends/cpu/simd/product.h"

namespace FIRESTEEL_SIMD {
namespace {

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
