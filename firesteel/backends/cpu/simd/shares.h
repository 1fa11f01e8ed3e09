#pragma once

#include "firesteel/backends/cpu/simd/vec.h"
#include "firesteel/backends/cpu/workers.h"

namespace FIRESTEEL_SIMD {

struct Range {
  int64_t begin;
  int64_t end;
};

/// One of `shares` even parts of 0 to `size`, cut at multiples of `grain`.
inline Range part_of(int64_t size, int share, int shares, int64_t grain = 1) {
  if (shares == 1) return {0, size};
  const int64_t grains = ceil_div(size, grain);
  return {min(size, grains * share / shares * grain),
          min(size, grains * (share + 1) / shares * grain)};
}

/// For a pass over so many elements, at `cycles` for each vector of them.
inline int shares_for_pass(int64_t elements, int64_t cycles) {
  return shares_for(elements / kLanes * cycles);
}

template <class F>
void for_each_share(int shares, const F& work) {
  run_shares(
      shares, [](const void* task, int share) { (*static_cast<const F*>(task))(share); }, &work);
}

template <class F>
void for_each_index(int64_t size, int shares, const F& work) {
  for_each_share(shares, [&](int share) {
    const auto [begin, end] = part_of(size, share, shares);
    for (int64_t i = begin; i < end; ++i) work(i);
  });
}

/// Rows that start from zero, one for each share, and are added up in a fixed order.
class PartialSums {
 public:
  PartialSums(int shares, int64_t size)
      : shares_(shares), stride_(whole_vectors(size)), rows_(shares * stride_) {}

  float* start(int share) const {
    fill(rows_.data + share * stride_, stride_, 0);
    return rows_.data + share * stride_;
  }

  float* total() const {
    for (int i = 1; i < shares_; ++i) add_to(rows_.data, rows_.data + i * stride_, stride_);
    return rows_.data;
  }

 private:
  int shares_;
  int64_t stride_;
  Scratch rows_;
};

struct Pair {
  Vec first = zeros();
  Vec second = zeros();
};

/// Adds the two `terms(row, at)` of each of the rows to `first` and `second`, which may be null.
/// Summing in blocks keeps the sums in registers, and their error small.
template <class F>
FIRESTEEL_INLINE inline void add_columns(Range rows, int64_t columns, float* first, float* second,
                                         const F& terms) {
  constexpr int64_t kBlock = 16;
  for (int64_t begin = rows.begin; begin < rows.end; begin += kBlock) {
    const int64_t end = min(rows.end, begin + kBlock);
    for_each_vector(columns, [&](auto at) {
      Pair sum;
      for (int64_t row = begin; row < end; ++row) {
        const Pair term = terms(row, at);
        sum = {sum.first + term.first, sum.second + term.second};
      }
      at.store(first, at.load(first) + sum.first);
      if (second != nullptr) at.store(second, at.load(second) + sum.second);
    });
  }
}

}  // namespace FIRESTEEL_SIMD
