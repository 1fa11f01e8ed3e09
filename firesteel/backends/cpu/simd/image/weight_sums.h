#pragma once

#include "firesteel/backends/cpu/simd/image/layout.h"

namespace FIRESTEEL_SIMD {

/// The gradients of a weight and a bias, summed in matrices with a row for each tap and channel,
/// then one for the bias, and a column for each filter. If the threads share out the lines, each
/// range of them has a matrix, and those are added up in a fixed order. Otherwise each share has
/// room for one part.
class WeightSums {
 public:
  WeightSums(const Convolution& task, const Division& division);

  /// Calls `add(sums)` with a share's cleared sums for these filters of a group.
  template <class F>
  void sum_part(int share, int64_t group, Range part, const F& add) const {
    float* const sums =
        down_ == 1 ? matrices_[share] : matrices_[share % down_] + first_of(group, part);
    for (int64_t row = 0; row <= rows; ++row) fill(sums + row * stride, length(part), 0);
    add(sums);
    if (down_ == 1) write(sums, group, part);
  }
  /// Adds a dense block of the output's gradient to the bias's row, if the task has a bias.
  void add_to_bias(float* sums, int64_t filters, const Pixels& gradient, int64_t pixels) const;
  /// Call it after all parts, to complete the task's weight and bias.
  void finish() const;

  const int64_t rows;  ///< Without the bias's.
  const int64_t stride;

 private:
  int64_t first_of(int64_t group, Range part) const {
    return group * task_.filters / task_.groups + part.begin;
  }
  void write(float* sums, int64_t group, Range part) const;

  const Convolution& task_;
  int down_;
  Rooms<float> matrices_;
};

}  // namespace FIRESTEEL_SIMD
