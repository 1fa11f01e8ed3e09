#include "firesteel/backends/cpu/simd/simd.h"

namespace FIRESTEEL_SIMD {
void add_rows(const float* in, Range rows, int64_t columns, float* sums) {
  add_columns(rows, columns, sums, nullptr,
              [=](int64_t row, auto at) { return Pair{at.load(in + row * columns)}; });
}

void sum_rows(const RowSum& task) {
  const int64_t rows = task.rows;
  const int64_t columns = task.columns;
  const int shares = shares_for_pass(rows * columns, 4);
  if (shares == 1) {
    fill(task.out, columns, 0);
    return add_rows(task.in, {0, rows}, columns, task.out);
  }
  const PartialSums sums(shares, columns);
  for_each_share(shares, [&](int share) {
    add_rows(task.in, part_of(rows, share, shares), columns, sums.start(share));
  });
  copy_if_wanted(sums.total(), columns, task.out);
}

}  // namespace FIRESTEEL_SIMD
