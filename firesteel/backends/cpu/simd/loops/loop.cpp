// Each share takes a run of the loop's tiles, in the order of its axes.

#include "firesteel/backends/cpu/simd/loops/folds.h"
#include "firesteel/backends/cpu/simd/loops/operations.h"

namespace FIRESTEEL_SIMD {
namespace {

using Route = LoopTensor::Route;

int64_t tiles_along(const FusedLoop& loop, int axis) {
  if (axis >= 3 || loop.tile[axis] == 1) return loop.sizes[axis];
  return loop.tile[axis] == loop.sizes[axis] ? 1 : ceil_div(loop.sizes[axis], loop.tile[axis]);
}

/// The first element of a tile.
class TileCursor {
 public:
  TileCursor(const FusedLoop& loop, int64_t tile) : loop_(loop) {
    for (int i = 0; tile > 0; ++i) {
      const int64_t tiles = tiles_along(loop, i);
      index_[i] = tile % tiles * step(i);
      tile /= tiles;
    }
  }

  void advance() {
    for (int i = 0; i < loop_.axes; ++i) {
      index_[i] += step(i);
      if (index_[i] < loop_.sizes[i]) return;
      index_[i] = 0;
    }
  }

  TileShape shape() const { return {extent(0), extent(1), extent(2)}; }

  int64_t offset_in(const LoopTensor& tensor) const {
    int64_t offset = index_[0] * tensor.strides[0] + index_[1] * tensor.strides[1] +
                     index_[2] * tensor.strides[2];
#pragma GCC unroll 1
    for (int i = 3; i < loop_.axes; ++i) offset += index_[i] * tensor.strides[i];
    return offset;
  }

 private:
  int64_t step(int axis) const { return axis < 3 ? loop_.tile[axis] : 1; }
  int64_t extent(int axis) const { return min(step(axis), loop_.sizes[axis] - index_[axis]); }

  const FusedLoop& loop_;
  int64_t index_[kLoopAxes] = {};
};

/// The memory in which a share folds: for each folded result, its totals and its recent rows.
struct FoldLayout {
  int count = 0;
  int64_t doubles = 0;
  int64_t first[FusedLoop::kMostTensors];  ///< Negative for a result that needs none.

  explicit FoldLayout(const FusedLoop& loop) {
    for (int i = loop.input_count; i < loop.tensor_count; ++i) {
      const LoopTensor& result = loop.tensors[i];
      if (result.fold == Fold::none) break;
      const bool has_totals = Folder::needs_totals(loop, result);
      first[count++] = has_totals ? doubles : -1;
      if (has_totals)
        doubles +=
            whole_vectors(result.size) + whole_vectors(min(result.size, FusedLoop::kLargestTile));
    }
  }
};

class TileRunner {
 public:
  TileRunner(const FusedLoop& loop, const FoldLayout& folds, double* totals)
      : loop_(loop), fold_count_(folds.count) {
    const int64_t size = ceil_div(loop.tile[0] * loop.tile[1] * loop.tile[2], FusedLoop::kPadding) *
                         FusedLoop::kPadding;
    for (int i = 0; i < loop.registers; ++i) {
      slots_[i] = {registers_ + i * (size + FusedLoop::kPadding), kStride};
    }
    for (int i = 0; i < loop.uniforms; ++i) slots_[loop.registers + i] = {uniforms_[i], 0};
    for (int i = 0; i < loop.constant_count; ++i) fill(uniforms_[i], kStride, loop.constants[i]);
    for (int i = 0; i < loop.input_count; ++i) held_[i] = {-1, 0};
    for (int i = 0; i < fold_count_; ++i) {
      Folder& folder = folders_[i];
      folder.result = &loop.tensors[loop.input_count + i];
      folder.totals = folds.first[i] < 0 ? nullptr : totals + folds.first[i];
      if (folder.totals != nullptr) {
        folder.recent =
            reinterpret_cast<float*>(folder.totals + whole_vectors(folder.result->size));
      }
      folder.start();
    }
  }

  void run(Range tiles) {
    TileCursor cursor(loop_, tiles.begin);
    for (int64_t tile = tiles.begin; tile < tiles.end; ++tile, cursor.advance()) run_tile(cursor);
    for (int i = 0; i < fold_count_; ++i) folders_[i].flush();
  }

 private:
  /// What an input's slot holds. A tensor that is broadcast along the tiles is read only once.
  struct Held {
    int64_t first;
    int64_t size;
  };

  FIRESTEEL_INLINE void run_tile(const TileCursor& cursor) {
    const TileShape shape = cursor.shape();
    const int64_t size = shape.size();
    int64_t first[FusedLoop::kMostTensors];
    for (int i = 0; i < loop_.tensor_count; ++i) {
      const LoopTensor& tensor = loop_.tensors[i];
      Slot& slot = slots_[tensor.slot];
      first[i] = cursor.offset_in(tensor);
      if (tensor.route == Route::in_place) {
        slot = {static_cast<float*>(tensor.data) + first[i], kStride, size};
      } else if (tensor.route == Route::uniform) {
        fill(slot.data, kStride, static_cast<const float*>(tensor.data)[first[i]]);
      } else if (i < loop_.input_count && (held_[i].first != first[i] || held_[i].size < size)) {
        read_tile(tensor, first[i], shape, slot.data);
        held_[i] = {first[i], size};
      }
    }
    run_instructions(loop_.instructions, loop_.instruction_count, slots_, size);
    for (int i = loop_.input_count; i < loop_.tensor_count; ++i) {
      const LoopTensor& result = loop_.tensors[i];
      const float* const values = slots_[result.slot].data;
      if (result.fold != Fold::none) {
        folders_[i - loop_.input_count].add_tile(values, shape, first[i]);
      } else if (result.route == Route::copied) {
        write_tile(values, shape, result, first[i]);
      }
    }
  }

  alignas(64) float registers_[FusedLoop::kRegisterFloats];
  alignas(64) float uniforms_[FusedLoop::kMostConstants + FusedLoop::kMostTensors][kStride];
  const FusedLoop& loop_;
  int fold_count_;
  Slot slots_[256];
  Held held_[FusedLoop::kMostTensors];
  Folder folders_[FusedLoop::kMostTensors];
};

}  // namespace

void run_loop(const FusedLoop& loop) {
  int64_t tiles = 1;
  int64_t elements = 1;
  for (int i = 0; i < loop.axes; ++i) {
    tiles *= tiles_along(loop, i);
    elements *= loop.sizes[i];
  }
  const FoldLayout folds(loop);
  int64_t shares = tiles == 1 ? 1 : min(tiles, shares_for_pass(elements, loop.cycles));
  // Each share has totals of its own, and together they take no more memory than one input.
  if (shares > 1 && folds.doubles > 0) shares = max(1, min(shares, elements / (2 * folds.doubles)));

  constexpr int64_t kDoublesOnStack = 1024;
  alignas(64) double few[kDoublesOnStack];
  const bool are_few = shares * folds.doubles <= kDoublesOnStack;
  const Scratch many(are_few ? 0 : 2 * shares * folds.doubles);
  double* const totals = are_few ? few : reinterpret_cast<double*>(many.data);
  if (shares == 1) {
    TileRunner(loop, folds, totals).run({0, tiles});
  } else {
    for_each_share(shares, [&](int share) {
      TileRunner(loop, folds, totals + share * folds.doubles).run(part_of(tiles, share, shares));
    });
  }
  for (int i = 0; i < folds.count; ++i) {
    if (folds.first[i] < 0) continue;
    const LoopTensor& result = loop.tensors[loop.input_count + i];
    const int parts = shares == 1 ? 1 : shares_for_pass(shares * result.size, 8);
    for_each_share(parts, [&](int part) {
      Folder::finish(result, part_of(result.size, part, parts), totals + folds.first[i], shares,
                     folds.doubles);
    });
  }
}

}  // namespace FIRESTEEL_SIMD
