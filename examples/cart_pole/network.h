#pragma once

#include <torch/torch.h>

/// From a cart's state to the values of its two actions.
inline torch::nn::Sequential make_network() {
  namespace nn = torch::nn;
  return nn::Sequential(nn::Linear(4, 64), nn::ReLU(), nn::Linear(64, 64), nn::ReLU(),
                        nn::Linear(64, 2));
}
