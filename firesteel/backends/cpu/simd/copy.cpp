#include "firesteel/backends/cpu/simd/simd.h"

namespace FIRESTEEL_SIMD {
namespace {

void copy_columns(Matrix from, int64_t rows, int64_t columns, float* to, int64_t to_stride) {
  for_each_vector(columns, [=](auto across) {
    const float* const first = from.data + across.index * from.column_stride;
    for_each_vector(rows, [=](auto down) {
      Vec square[kLanes];
#pragma GCC unroll 16
      for (int64_t i = 0; i < kLanes; ++i) {
        square[i] = i < across.size() ? down.load(first + i * from.column_stride) : zeros();
      }
      transpose_square(square);
#pragma GCC unroll 16
      for (int64_t i = 0; i < kLanes; ++i) {
        if (i < down.size()) across.store(to + (down.index + i) * to_stride, square[i]);
      }
    });
  });
}

}  // namespace

void copy_matrix(Matrix from, int64_t rows, int64_t columns, float* to, int64_t to_stride) {
  if (from.column_stride != 1 && from.row_stride == 1) {
    return copy_columns(from, rows, columns, to, to_stride);
  }
  for (int64_t row = 0; row < rows; ++row, to += to_stride, from.data += from.row_stride) {
    if (from.column_stride == 1) {
      for_each_vector(columns, [=](auto at) { at.store(to, at.load(from.data)); });
    } else {
      for (int64_t i = 0; i < columns; ++i) to[i] = from.data[i * from.column_stride];
    }
  }
}

void copy(const Copy& task) {
  int64_t matrices = 1;
  for (const Copy::Axis& axis : task.stack) matrices *= axis.size;
  const int shares = shares_for_pass(matrices * task.rows.size * task.columns.size, 4);
  for_each_share(shares, [&](int share) {
    const bool by_matrix = matrices >= shares;
    const bool by_row = !by_matrix && task.rows.size >= shares;
    const auto part = [&](bool cut, int64_t size, int64_t grain) {
      return cut ? part_of(size, share, shares, grain) : Range{0, size};
    };
    const Range stack = part(by_matrix, matrices, 1);
    const Range rows = part(by_row, task.rows.size, 1);
    const Range columns = part(!by_matrix && !by_row, task.columns.size, kLanes);
    for (int64_t matrix = stack.begin; matrix < stack.end; ++matrix) {
      int64_t from = rows.begin * task.rows.from_stride + columns.begin * task.columns.from_stride;
      int64_t to = rows.begin * task.rows.to_stride + columns.begin;
      for (int64_t i = Copy::kStackRank, rest = matrix; i-- > 0; rest /= task.stack[i].size) {
        from += rest % task.stack[i].size * task.stack[i].from_stride;
        to += rest % task.stack[i].size * task.stack[i].to_stride;
      }
      copy_matrix({task.from + from, task.rows.from_stride, task.columns.from_stride},
                  rows.end - rows.begin, columns.end - columns.begin, task.to + to,
                  task.rows.to_stride);
    }
  });
}

}  // namespace FIRESTEEL_SIMD
