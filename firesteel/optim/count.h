#pragma once

#include <ATen/core/Tensor.h>

#include <type_traits>

namespace firesteel {

/// How many things a batch's loss is the mean of: a number, or a tensor of one element.
struct Count {
  template <class T>
    requires std::is_arithmetic_v<T>
  Count(T count) : number(static_cast<double>(count)) {}
  Count(at::Tensor count) : tensor(std::move(count)) {}

  /// For a loss that is a sum. The gradients of a window's batches are then added, and not
  /// averaged.
  static Count of_sum() {
    Count count = 1;
    count.is_sum = true;
    return count;
  }

  double number = 0;
  at::Tensor tensor;
  bool is_sum = false;
};

namespace detail {

/// The count given to a batch with no labelled sample. It is too small to change a weighted mean,
/// and above 0, so that the optimizer still steps.
inline constexpr double kNextToNothing = 0x1p-64;

}  // namespace detail
}  // namespace firesteel
