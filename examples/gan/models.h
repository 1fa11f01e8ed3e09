#pragma once

#include <torch/torch.h>

constexpr int64_t kNoise = 32;

inline torch::nn::Sequential make_generator() {
  namespace nn = torch::nn;
  const auto doubling = [](int64_t inputs, int64_t outputs) {
    return nn::ConvTranspose2d(nn::ConvTranspose2dOptions(inputs, outputs, 4).stride(2).padding(1));
  };
  return nn::Sequential(nn::Linear(kNoise, 32 * 7 * 7),
                        nn::Unflatten(nn::UnflattenOptions(1, {32, 7, 7})), nn::BatchNorm2d(32),
                        nn::ReLU(), doubling(32, 16), nn::BatchNorm2d(16), nn::ReLU(),
                        doubling(16, 1), nn::Tanh());
}

inline torch::nn::Sequential make_discriminator() {
  namespace nn = torch::nn;
  const auto halving = [](int64_t inputs, int64_t outputs) {
    return nn::Conv2d(nn::Conv2dOptions(inputs, outputs, 4).stride(2).padding(1));
  };
  const nn::LeakyReLU leaky(nn::LeakyReLUOptions().negative_slope(0.2));
  return nn::Sequential(halving(1, 16), leaky, halving(16, 32), leaky, nn::Flatten(),
                        nn::Linear(32 * 7 * 7, 1));
}
