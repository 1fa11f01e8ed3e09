#pragma once

#include <torch/torch.h>

constexpr int64_t kPoints = 63;

/// From the heat at each point of a rod to that one leap later.
inline torch::nn::Linear make_leap() {
  return torch::nn::Linear(torch::nn::LinearOptions(kPoints, kPoints).bias(false));
}
