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

// Sums of squares that are taken around this do not cancel.
void estimate_mean(const Normalization& task) {
  const int64_t samples = min(task.rows, 31);
  fill(task.mean, task.columns, 0);
  for (int64_t i = 0; i < samples; ++i) {
    add_to(task.mean, task.in + i * task.rows / samples * task.columns, task.columns);
  }
  for (int64_t i = 0; i < task.columns; ++i) task.mean[i] /= static_cast<float>(samples);
}

void find_statistics(const Normalization& task) {
  estimate_mean(task);
  const ColumnSums sums(
      task,
      [in = task.in, guess = task.mean, size = task.columns](int64_t row, auto at) {
        const Vec x = at.load(in + row * size) - at.load(guess);
        return Pair{x, x * x};
      },
      [](Range) {});
  const auto count = static_cast<double>(task.rows);
  const auto update = [&](float* running, int64_t i, double seen) {
    if (running != nullptr) running[i] = task.momentum * seen + (1 - task.momentum) * running[i];
  };
  for (int64_t i = 0; i < task.columns; ++i) {
    const double shift = sums.first[i] / count;
    double variance = sums.second[i] / count - shift * shift;
    if (variance < 0) variance = 0;
    task.mean[i] += shift;
    task.inverse_deviation[i] = 1 / __builtin_sqrt(variance + task.epsilon);
    update(task.running_mean, i, task.mean[i]);
    update(task.running_variance, i, variance * count / (count - 1));
  }
}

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

void batch_norm(const Normalization& task) {
  find_statistics(task);
  const int64_t size = task.columns;
  for_each_index(task.rows, shares_of(task), [=](int64_t row) {
    for_each_vector(size, [&](auto at) {
      const Vec scale = at.load(task.inverse_deviation) * load_or(at, task.weight, 1);
      const Vec weighted = (at.load(task.in + row * size) - at.load(task.mean)) * scale;
      const Vec y = weighted + load_or(at, task.bias, 0);
      at.store(task.out + row * size, task.relu ? relu(y) : y);
    });
  });
}

void batch_norm_backward(const Normalization& task) {
  const int64_t size = task.columns;
  const auto centered = [=](int64_t row, auto at) {
    return at.load(task.in + row * size) - at.load(task.mean);
  };
  const auto terms = [=](int64_t row, auto at) {
    const Vec gradient = at.load(task.out_gradient + row * size);
    return Pair{gradient, gradient * centered(row, at)};
  };
  const ColumnSums sums(task, terms, [](Range) {});
  float* const mean = sums.first;
  float* const slope = sums.second;
  for (int64_t i = 0; i < size; ++i) {
    const float scale = task.inverse_deviation[i];
    if (task.bias_gradient != nullptr) task.bias_gradient[i] = mean[i];
    if (task.weight_gradient != nullptr) task.weight_gradient[i] = slope[i] * scale;
    mean[i] /= static_cast<float>(task.rows);
    slope[i] *= scale * scale / static_cast<float>(task.rows);
  }
  if (task.in_gradient == nullptr) return;
  for_each_index(task.rows, shares_of(task), [=](int64_t row) {
    for_each_vector(size, [&](auto at) {
      const Vec scale = at.load(task.inverse_deviation) * load_or(at, task.weight, 1);
      const Vec gradient = at.load(task.out_gradient + row * size);
      at.store(task.in_gradient + row * size,
               (gradient - at.load(mean) - centered(row, at) * at.load(slope)) * scale);
    });
  });
}

}  // namespace FIRESTEEL_SIMD
