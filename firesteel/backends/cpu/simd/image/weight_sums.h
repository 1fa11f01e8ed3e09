#pragma once

#include "firesteel/backends/cpu/simd/image/layout.h"

namespace FIRESTEEL_SIMD {

/// The gradients of a weight and a bias, as one matrix for each range of lines that the threads
/// share out. It has a row for each tap and channel, then one for the bias, and a column for each
/// filter. The matrices are added up in a fixed order.
class WeightSums {
 public:
  WeightSums(const Convolution& task, const Division& division);

  /// Clears a share's sums for these filters, and returns where they begin.
  float* start(int share, Range filters) const;
  /// Adds a dense block of the output's gradient to the bias's row, if the task has a bias.
  void add_to_bias(float* sums, int64_t filters, const Pixels& gradient, int64_t pixels) const;
  /// Writes the task's weight and bias.
  void finish() const;

  const int64_t rows;  ///< Without the bias's.
  const int64_t stride;

 private:
  const Convolution& task_;
  int down_;
  Rooms<float> matrices_;
};

}  // namespace FIRESTEEL_SIMD
