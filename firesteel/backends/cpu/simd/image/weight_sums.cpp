#include "firesteel/backends/cpu/simd/image/weight_sums.h"

namespace FIRESTEEL_SIMD {

WeightSums::WeightSums(const Convolution& task, const Division& division)
    : rows(task.weight.data == nullptr ? 0
                                       : taps_of(task.window) * task.window.channels / task.groups),
      stride(odd_lines(division.down == 1 ? division.widest : task.filters)),
      task_(task),
      down_(division.down),
      matrices_(down_ == 1 ? division.shares : down_, (rows + 1) * stride) {}

void WeightSums::write(float* sums, int64_t group, Range part) const {
  if (rows > 0)
    unpack_filters(task_, group, part, {sums, rows / taps_of(task_.window) * stride, stride});
  if (task_.bias == nullptr) return;
  float* const bias = task_.bias + first_of(group, part);
  for_each_vector(length(part), [&](auto at) { at.store(bias, at.load(sums + rows * stride)); });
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
  if (down_ == 1) return;
  constexpr int64_t kWidth = 32;
  const int64_t of_group = task_.filters / task_.groups;
  const int64_t pieces = ceil_div(of_group, kWidth);
  const int shares = shares_for_pass(rows * task_.filters, 4 + 4 * down_);
  for_each_index(task_.groups * pieces, shares, [&](int64_t i) {
    const Range filters{i % pieces * kWidth, min(of_group, (i % pieces + 1) * kWidth)};
    const int64_t first = first_of(i / pieces, filters);
    float* const total = matrices_[0] + first;
    for (int other = 1; other < down_; ++other) {
      for (int64_t row = 0; row <= rows; ++row) {
        add_to(total + row * stride, matrices_[other] + first + row * stride, length(filters));
      }
    }
    write(total, i / pieces, filters);
  });
}

}  // namespace FIRESTEEL_SIMD
