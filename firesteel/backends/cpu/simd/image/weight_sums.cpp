#include "firesteel/backends/cpu/simd/image/weight_sums.h"

namespace FIRESTEEL_SIMD {

WeightSums::WeightSums(const Convolution& task, const Division& division)
    : rows(task.weight.data == nullptr ? 0
                                       : taps_of(task.window) * task.window.channels / task.groups),
      stride(odd_lines(task.filters)),
      task_(task),
      down_(division.down),
      matrices_(down_, (rows + 1) * stride) {}

float* WeightSums::start(int share, Range filters) const {
  float* const sums = matrices_[share % down_] + filters.begin;
  for (int64_t row = 0; row <= rows; ++row) fill(sums + row * stride, length(filters), 0);
  return sums;
}

void WeightSums::add_to_bias(float* sums, int64_t filters, const Pixels& gradient,
                             int64_t pixels) const {
  if (task_.bias == nullptr) return;
  float* const bias = sums + rows * stride;
  const int64_t step = gradient.pixel;
  for_each_vector(filters, [&](auto at) {
    Vec even = zeros();
    Vec odd = zeros();
    const float* from = gradient.data;
    for (int64_t i = 0; i < pixels / 2; ++i, from += 2 * step) {
      even += at.load(from);
      odd += at.load(from + step);
    }
    if (pixels % 2 != 0) even += at.load(from);
    at.store(bias, at.load(bias) + (even + odd));
  });
}

void WeightSums::finish() const {
  constexpr int64_t kWidth = 32;
  const int64_t of_group = task_.filters / task_.groups;
  const int64_t pieces = ceil_div(of_group, kWidth);
  const int shares = shares_for_pass(rows * task_.filters, 4 + 4 * down_);
  for_each_index(task_.groups * pieces, shares, [&](int64_t i) {
    const Range filters{i % pieces * kWidth, min(of_group, (i % pieces + 1) * kWidth)};
    const int64_t first = i / pieces * of_group + filters.begin;
    float* const total = matrices_[0] + first;
    for (int other = 1; other < down_; ++other) {
      for (int64_t row = 0; row <= rows; ++row) {
        add_to(total + row * stride, matrices_[other] + first + row * stride, length(filters));
      }
    }
    if (rows > 0) {
      unpack_filters(task_, i / pieces, filters,
                     {total, rows / taps_of(task_.window) * stride, stride});
    }
    if (task_.bias == nullptr) return;
    for_each_vector(length(filters),
                    [&](auto at) { at.store(task_.bias + first, at.load(total + rows * stride)); });
  });
}

}  // namespace FIRESTEEL_SIMD
