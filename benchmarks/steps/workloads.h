#pragma once

#include <torch/nn/modules/container/sequential.h>

#include <string>

/// A model and its one batch. workloads.py has the same four.
struct Workload {
  torch::nn::Sequential model;
  torch::Tensor inputs;
  torch::Tensor targets;
};

Workload make_workload(const std::string& name);
