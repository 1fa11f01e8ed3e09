#include "firesteel/backends/cpu/simd/simd.h"

namespace FIRESTEEL_SIMD {
namespace {

template <class At>
Vec load_or(At at, const float* row, float otherwise) {
  return row != nullptr ? at.load(row) : broadcast(otherwise);
}

int shares_of(const Normalization& task) { return shares_for_pass(task.rows * task.columns, 8); }

/// The two sums of `terms(row, at)` down each column. `then` gets each block of rows that has been
/// added, while it is in the cache.
class ColumnSums {
 public:
  template <class Terms, class Then>
  ColumnSums(const Normalization& task, const Terms& terms, const Then& then)
      : shares_(shares_of(task)), sums_(shares_, 2 * whole_vectors(task.columns)) {
    constexpr int64_t kBlock = 16;
    const int64_t width = whole_vectors(task.columns);
    for_each_share(shares_, [&](int share) {
      float* const sums = sums_.start(share);
      const auto [begin, end] = part_of(task.rows, share, shares_);
      for (int64_t row = begin; row < end; row += kBlock) {
        const Range block{row, min(end, row + kBlock)};
        add_columns(block, task.columns, sums, sums + width, terms);
        then(block);
      }
    });
    first = sums_.total();
    second = first + width;
  }

  float* first;
  float* second;

 private:
  int shares_;
  PartialSums sums_;
};

}  // namespace

void layer_norm(const Normalization& task) {
  const int64_t size = task.columns;
  const float each = 1 / static_cast<float>(size);
  for_each_index(task.rows, shares_of(task), [=](int64_t row) {
    const float* const in = task.in + row * size;
    const float mean = each * sum_over(size, [&](auto at) { return at.load(in); });
    const float variance = each * sum_over(size, [&](auto at) {
                             const Vec x = at.load(in) - mean;
                             return x * x;
                           });
    const float scale = 1 / __builtin_sqrtf(variance + static_cast<float>(task.epsilon));
    task.mean[row] = mean;
    task.inverse_deviation[row] = scale;
    for_each_vector(size, [&](auto at) {
      const Vec normalized = (at.load(in) - mean) * scale;
      const Vec weighted = normalized * load_or(at, task.weight, 1);
      at.store(task.out + row * size, weighted + load_or(at, task.bias, 0));
    });
  });
}

void layer_norm_backward(const Normalization& task) {
  const int64_t size = task.columns;
  const float each = 1 / static_cast<float>(size);
  const auto normalized = [=](int64_t row, auto at) {
    return (at.load(task.in + row * size) - task.mean[row]) * task.inverse_deviation[row];
  };
  const auto terms = [=](int64_t row, auto at) {
    const Vec gradient = at.load(task.out_gradient + row * size);
    return Pair{gradient, gradient * normalized(row, at)};
  };
  const auto pass_back = [=](Range rows) {
    for (int64_t row = rows.begin; task.in_gradient != nullptr && row < rows.end; ++row) {
      const auto weighted = [&](auto at) {
        return at.load(task.out_gradient + row * size) * load_or(at, task.weight, 1);
      };
      const float mean = each * sum_over(size, weighted);
      const float slope =
          each * sum_over(size, [&](auto at) { return weighted(at) * normalized(row, at); });
      for_each_vector(size, [&](auto at) {
        const Vec centered = weighted(at) - mean;
        at.store(task.in_gradient + row * size,
                 (centered - normalized(row, at) * slope) * task.inverse_deviation[row]);
      });
    }
  };
  const ColumnSums sums(task, terms, pass_back);
  copy_if_wanted(sums.first, size, task.bias_gradient);
  copy_if_wanted(sums.second, size, task.weight_gradient);
}

}  // namespace FIRESTEEL_SIMD
