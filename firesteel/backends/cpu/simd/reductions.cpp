#include "firesteel/backends/cpu/simd/simd.h"

namespace FIRESTEEL_SIMD {
void add_rows(const float* in, Range rows, int64_t columns, float* sums) {
  add_columns(rows, columns, sums, nullptr,
              [=](int64_t row, auto at) { return Pair{at.load(in + row * columns)}; });
}

}  // namespace FIRESTEEL_SIMD
