#include "firesteel/backends/cpu/simd/loops/folds.h"

#include "firesteel/backends/cpu/simd/loops/functions.h"

namespace FIRESTEEL_SIMD {
namespace {

constexpr int64_t kMostRecentRows = 64;

struct SumFold {
  static constexpr float kStart = 0;
  static Vec of(Vec a, Vec b) { return a + b; }
  static double of(double a, double b) { return a + b; }
  static float of_lanes(Vec x) { return sum_of_lanes(x); }
};

template <bool kIsLargest>
struct ExtremeFold {
  static constexpr float kStart = kIsLargest ? -kInfinity : kInfinity;
  static Vec of(Vec a, Vec b) { return kIsLargest ? larger_or_nan(a, b) : smaller_or_nan(a, b); }
  static double of(double a, double b) {
    return (kIsLargest ? a > b : a < b) || __builtin_isnan(a) ? a : b;
  }
  static float of_lanes(Vec x) {
    if (!hn::AllFalse(kFloats, hn::IsNaN(x))) return __builtin_nanf("");
    return fold_lanes(x, [](auto a, auto b) { return kIsLargest ? hn::Max(a, b) : hn::Min(a, b); });
  }
};

template <class F>
FIRESTEEL_INLINE inline void with_fold(Fold fold, const F& work) {
  if (fold == Fold::sum) return work(SumFold());
  fold == Fold::largest ? work(ExtremeFold<true>()) : work(ExtremeFold<false>());
}

template <class By>
FIRESTEEL_INLINE inline float fold_row(const float* row, int64_t size) {
  Vec even = broadcast(By::kStart);
  Vec odd = even;
  int64_t i = 0;
  for (; i + 2 * kLanes <= size; i += 2 * kLanes) {
    even = By::of(even, load(row + i));
    odd = By::of(odd, load(row + i + kLanes));
  }
  for_each_vector(i, size,
                  [&](auto at) { even = By::of(even, at.inside(at.load(row), By::kStart)); });
  return By::of_lanes(By::of(even, odd));
}

/// A tile and the result's strides, with the axes joined along which the result runs on evenly.
struct FoldedTile {
  FoldedTile(TileShape tile, const LoopTensor& result)
      : shape(tile), strides{result.strides[0], result.strides[1], result.strides[2]} {
    if (strides[2] == shape.rows * strides[1])
      shape = {shape.columns, shape.rows * shape.planes, 1};
    if (strides[1] != shape.columns * strides[0]) return;
    shape = {shape.columns * shape.rows, shape.planes, 1};
    strides[1] = strides[2];
  }

  TileShape shape;
  int64_t strides[3];
};

template <class By>
void fold_rows(const Folder& folder, const float* values, FoldedTile tile, int64_t first) {
  auto* const out = static_cast<float*>(folder.result->data);
  double* const totals = folder.totals;
  const double scale = folder.result->scale;
  for (int64_t plane = 0; plane < tile.shape.planes; ++plane) {
    for (int64_t row = 0; row < tile.shape.rows; ++row, values += tile.shape.columns) {
      const int64_t i = first + plane * tile.strides[2] + row * tile.strides[1];
      const double value = fold_row<By>(values, tile.shape.columns);
      if (totals == nullptr) {
        out[i] = static_cast<float>(value * scale);
      } else {
        totals[i] = By::of(totals[i], value);
      }
    }
  }
}

template <class By>
void fold_columns(Folder& folder, const float* values, int64_t rows, int64_t columns,
                  int64_t first) {
  if (first != folder.recent_first || columns != folder.recent_size ||
      folder.recent_rows >= kMostRecentRows) {
    folder.flush();
  }
  const bool is_new = folder.recent_rows == 0;
  float* const recent = folder.recent;
  for_each_vector(columns, [=](auto at) FIRESTEEL_INLINE {
    Vec even = at.load(values);
    Vec odd = is_new ? broadcast(By::kStart) : load(recent + at.index);
    int64_t row = 1;
    for (; row + 1 < rows; row += 2) {
      odd = By::of(odd, at.load(values + row * columns));
      even = By::of(even, at.load(values + (row + 1) * columns));
    }
    if (row < rows) odd = By::of(odd, at.load(values + row * columns));
    store(recent + at.index, By::of(even, odd));
  });
  folder.recent_first = first;
  folder.recent_size = columns;
  folder.recent_rows += rows;
}

}  // namespace

bool Folder::needs_totals(const FusedLoop& loop, const LoopTensor& result) {
  for (int i = 1; i < loop.axes; ++i) {
    if (result.strides[i] == 0 && loop.sizes[i] > 1) return true;
  }
  return result.strides[0] != 0 || loop.tile[0] < loop.sizes[0];
}

void Folder::start() {
  recent_first = 0;
  recent_size = 0;
  recent_rows = 0;
  if (totals == nullptr) return;
  with_fold(result->fold, [to = totals, size = result->size]<class By>(By) {
    for (int64_t i = 0; i < size; ++i) to[i] = By::kStart;
  });
}

void Folder::add_tile(const float* values, TileShape whole, int64_t first) {
  const FoldedTile tile(whole, *result);
  const TileShape shape = tile.shape;
  const int64_t* const strides = tile.strides;
  with_fold(result->fold, [&]<class By>(By) FIRESTEEL_INLINE {
    if (strides[0] == 0) return fold_rows<By>(*this, values, tile, first);
    const int64_t most = strides[1] == 0 ? kMostRecentRows : 1;
    for (int64_t plane = 0; plane < shape.planes; ++plane) {
      for (int64_t row = 0; row < shape.rows; row += most) {
        fold_columns<By>(*this, values + (plane * shape.rows + row) * shape.columns,
                         min(most, shape.rows - row), shape.columns,
                         first + plane * strides[2] + row * strides[1]);
      }
    }
  });
}

void Folder::flush() {
  if (recent_rows == 0) return;
  recent_rows = 0;
  double* const to = totals + recent_first;
  const int64_t stride = result->strides[0];
  with_fold(result->fold, [=, from = recent, size = recent_size]<class By>(By) {
    if (stride == 1) {
      for (int64_t i = 0; i < size; ++i) to[i] = By::of(to[i], from[i]);
    } else {
      for (int64_t i = 0; i < size; ++i) to[i * stride] = By::of(to[i * stride], from[i]);
    }
  });
}

void Folder::finish(const LoopTensor& result, Range elements, double* totals, int shares,
                    int64_t stride) {
  with_fold(result.fold, [=]<class By>(By) {
    for (int share = 1; share < shares; ++share) {
      for (int64_t i = elements.begin; i < elements.end; ++i) {
        totals[i] = By::of(totals[i], totals[share * stride + i]);
      }
    }
  });
  auto* const out = static_cast<float*>(result.data);
  const double scale = result.scale;
  for (int64_t i = elements.begin; i < elements.end; ++i) {
    out[i] = static_cast<float>(totals[i] * scale);
  }
}

}  // namespace FIRESTEEL_SIMD
