#include "firesteel/backends/cpu/simd/simd.h"

namespace FIRESTEEL_SIMD {
namespace {

void softmax_row(const float* in, int64_t size, bool logarithm, float* out) {
  const float largest = largest_of(in, size);
  if (logarithm) {
    const float log_sum =
        __builtin_logf(sum_over(size, [&](auto at) { return exp(at.load(in) - largest); }));
    return for_each_vector(size, [&](auto at) { at.store(out, at.load(in) - largest - log_sum); });
  }
  const float share = 1 / sum_over(size, [&](auto at) {
                        const Vec weight = exp(at.load(in) - largest);
                        at.store(out, weight);
                        return weight;
                      });
  for_each_vector(size, [&](auto at) { at.store(out, at.load(out) * share); });
}

void softmax_row_backward(const float* result, const float* gradient, int64_t size, bool logarithm,
                          float* out) {
  if (logarithm) {
    const float sum = sum_over(size, [&](auto at) { return at.load(gradient); });
    return for_each_vector(
        size, [&](auto at) { at.store(out, at.load(gradient) - exp(at.load(result)) * sum); });
  }
  const float sum = sum_over(size, [&](auto at) { return at.load(gradient) * at.load(result); });
  for_each_vector(size,
                  [&](auto at) { at.store(out, (at.load(gradient) - sum) * at.load(result)); });
}

}  // namespace

void softmax(const Softmax& task) {
  const int64_t size = task.columns;
  for_each_index(task.rows, shares_for_pass(task.rows * whole_vectors(size), 16), [&](int64_t row) {
    const int64_t first = row * size;
    if (task.gradient == nullptr) {
      softmax_row(task.in + first, size, task.logarithm, task.out + first);
    } else {
      softmax_row_backward(task.in + first, task.gradient + first, size, task.logarithm,
                           task.out + first);
    }
  });
}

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
