#pragma once

#include <torch/nn/modules/container/sequential.h>

#include <string>

enum class Objective : uint8_t {
  cross_entropy,
  squared_error,
  own  ///< The model takes the inputs and the targets, and returns the loss.
};

/// A model and its one batch. After the same seed, workloads.py makes the same ones.
struct Workload {
  torch::nn::Sequential model;
  torch::Tensor inputs;
  torch::Tensor targets;
  Objective objective = Objective::cross_entropy;
};

Workload make_workload(const std::string& name);
