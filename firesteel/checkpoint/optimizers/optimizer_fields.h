#pragma once

// The fields of LibTorch's optimizers, listed once for both saving and loading.

#include <torch/optim/optimizer.h>

#include "firesteel/core/value.h"

namespace firesteel::detail {

class OptimizerFields {
 public:
  using Options = torch::optim::OptimizerOptions;
  using State = torch::optim::OptimizerParamState;

  /// The fields of this optimizer, chosen by the type of its options. For an unknown type, the only
  /// field is the learning rate.
  static const OptimizerFields& of(const torch::optim::Optimizer& optimizer);

  virtual ~OptimizerFields() = default;

  /// "SGD", "Adam" and so on, or "custom".
  virtual std::string name() const = 0;
  virtual Dict save(const Options& options) const = 0;
  virtual void load(Options& options, const Dict& saved) const = 0;
  virtual Dict save(const State& state) const = 0;
  /// A new state, with its tensors copied to where `parameter` is.
  virtual std::unique_ptr<State> load(const Dict& saved, const at::Tensor& parameter) const = 0;
};

}  // namespace firesteel::detail
