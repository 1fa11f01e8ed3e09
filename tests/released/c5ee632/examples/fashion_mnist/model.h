#pragma once

#include <torch/torch.h>

inline torch::nn::Sequential make_model() {
  namespace nn = torch::nn;
  nn::Sequential model;
  for (const auto& [inputs, outputs] : {std::pair(1, 16), std::pair(16, 32)}) {
    model->push_back(nn::Conv2d(nn::Conv2dOptions(inputs, outputs, 3).padding(1).bias(false)));
    model->push_back(nn::BatchNorm2d(outputs));
    model->push_back(nn::ReLU());
    model->push_back(nn::MaxPool2d(2));
  }
  model->extend(*nn::Sequential(nn::Flatten(), nn::Linear(32 * 7 * 7, 128), nn::ReLU(),
                                nn::Dropout(0.25), nn::Linear(128, 10)));
  return model;
}
