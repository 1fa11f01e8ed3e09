#pragma once

#include <c10/util/FunctionRef.h>
#include <torch/optim/optimizer.h>

#include <unordered_map>

#include "firesteel/core/api.h"

namespace firesteel::detail {

/// Shows an optimizer its parameters as real numbers of at least 32 bits, while it steps. A 16-bit
/// weight would round small steps away, so it has a float32 copy here. A complex one is a pair of
/// reals, each with its own moments, as in Python.
class FIRESTEEL_API WideWeights {
 public:
  WideWeights() = default;
  WideWeights(const WideWeights&) = default;
  WideWeights& operator=(const WideWeights&) = default;
  virtual ~WideWeights() = default;

  /// Calls `step` with the parameters and their gradients widened.
  void step_widened(torch::optim::Optimizer& optimizer, c10::function_ref<void()> step);
  /// As `optimizer.step()`, widened. Only LibTorch's own optimizers have complex weights, or views
  /// of a larger buffer, widened.
  void step_any(torch::optim::Optimizer& optimizer);

  /// Undefined if there is none.
  at::Tensor float32_copy(const at::Tensor& parameter) const;
  void set_float32_copy(const at::Tensor& parameter, const at::Tensor& values);

 protected:
  /// For a constructor: makes the optimizer list each tied weight once, and returns true.
  static bool untie(torch::optim::Optimizer& optimizer);

 private:
  at::Tensor widened(const at::Tensor& parameter);

  std::unordered_map<const void*, at::Tensor> copies_;
};

}  // namespace firesteel::detail
