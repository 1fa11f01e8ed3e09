#pragma once

#include <torch/torch.h>

#include "firesteel/firesteel.h"
#include "tests/support/support.h"

namespace firesteel::testing {

using Examples = std::vector<torch::data::Example<>>;

/// y = weight * x
inline torch::nn::Linear scalar_model(double weight) {
  torch::nn::Linear model(torch::nn::LinearOptions(1, 1).bias(false));
  torch::nn::init::constant_(model->weight, weight);
  model->to(device());
  return model;
}

inline double weight_of(const torch::nn::Linear& model) { return model->weight.item<double>(); }

/// Batches of the one sample x = 1, on which a scalar model's squared error is (weight - y)^2.
inline Examples ones_with_target(double y, size_t batches = 1) {
  return {batches, {torch::ones({1, 1}), torch::full({1, 1}, y)}};
}

inline double rate_of(const torch::optim::Optimizer& optimizer, size_t group = 0) {
  return optimizer.param_groups().at(group).options().get_lr();
}

inline void add_group(torch::optim::Optimizer& optimizer, std::vector<at::Tensor> parameters,
                      const torch::optim::SGDOptions& options) {
  optimizer.add_param_group(
      {std::move(parameters), std::make_unique<torch::optim::SGDOptions>(options)});
}

inline auto are_near(const std::vector<double>& expected, double tolerance = 1e-6) {
  return ::testing::Pointwise(::testing::DoubleNear(tolerance), expected);
}

}  // namespace firesteel::testing
