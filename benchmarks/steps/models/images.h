#pragma once

// Convolutional models. Braces make the layers draw their weights in the order of images.py.

#include <torch/torch.h>

#include "benchmarks/steps/workloads.h"

namespace workloads {

namespace nn = torch::nn;
using torch::Tensor;

inline nn::Conv2dOptions three_by_three(int64_t inputs, int64_t outputs) {
  return nn::Conv2dOptions(inputs, outputs, 3).padding(1);
}

inline Workload cnn() {
  nn::Sequential model;
  for (const auto& [inputs, outputs] : {std::pair(1, 32), std::pair(32, 64)}) {
    model->push_back(nn::Conv2d(three_by_three(inputs, outputs)));
    model->push_back(nn::BatchNorm2d(outputs));
    model->push_back(nn::ReLU());
    model->push_back(nn::MaxPool2d(2));
  }
  model->push_back(nn::Flatten());
  model->push_back(nn::Linear(3136, 10));
  return {model, torch::randn({64, 1, 28, 28}), torch::randint(10, {64})};
}

inline nn::Sequential batch_normed(nn::Conv2dOptions options) {
  return nn::Sequential(nn::Conv2d(options.bias(false)), nn::BatchNorm2d(options.out_channels()));
}

struct Residual : nn::Module {
  Tensor forward(const Tensor& x) { return (x + second->forward(first->forward(x).relu())).relu(); }

  nn::Sequential first = register_module("first", batch_normed(three_by_three(64, 64)));
  nn::Sequential second = register_module("second", batch_normed(three_by_three(64, 64)));
};

inline Workload tower() {
  nn::Sequential model(nn::Conv2d(three_by_three(8, 64)));
  for (int i = 0; i < 4; ++i) model->push_back(std::make_shared<Residual>());
  model->push_back(nn::Conv2d(64, 2, 1));
  model->push_back(nn::Flatten());
  model->push_back(nn::Linear(128, 64));
  return {model, torch::randn({64, 8, 8, 8}), torch::randint(64, {64})};
}

struct InvertedResidual : nn::Module {
  Tensor forward(const Tensor& x) {
    const Tensor wide = torch::silu(depthwise->forward(torch::silu(expand->forward(x))));
    return x + project(wide * gate(wide.mean({2, 3}, true)).sigmoid());
  }

  nn::Sequential expand = register_module("expand", batch_normed({24, 96, 1}));
  nn::Sequential depthwise =
      register_module("depthwise", batch_normed(three_by_three(96, 96).groups(96)));
  nn::Conv2d gate = register_module("gate", nn::Conv2d(96, 96, 1));
  nn::Conv2d project = register_module("project", nn::Conv2d(96, 24, 1));
};

inline Workload mobile() {
  nn::Sequential model(nn::Conv2d(three_by_three(3, 24).stride(2)));
  for (int i = 0; i < 3; ++i) model->push_back(std::make_shared<InvertedResidual>());
  model->push_back(nn::AdaptiveAvgPool2d(1));
  model->push_back(nn::Flatten());
  model->push_back(nn::Linear(24, 10));
  return {model, torch::randn({32, 3, 32, 32}), torch::randint(10, {32})};
}

inline nn::Sequential group_normed(int64_t inputs, int64_t outputs, int64_t stride = 1) {
  return nn::Sequential(nn::Conv2d(three_by_three(inputs, outputs).stride(stride)),
                        nn::GroupNorm(8, outputs), nn::SiLU());
}

struct UNet : nn::Module {
  Tensor forward(const Tensor& x) {
    const Tensor top = enter->forward(x);
    const Tensor middle = down1->forward(top);
    Tensor y = merge2->forward(torch::cat({up2(down2->forward(middle)), middle}, 1));
    y = merge1->forward(torch::cat({up1(y), top}, 1));
    return leave(y);
  }

  nn::Sequential enter = register_module("enter", group_normed(3, 32));
  nn::Sequential down1 = register_module("down1", group_normed(32, 64, 2));
  nn::Sequential down2 = register_module("down2", group_normed(64, 128, 2));
  nn::ConvTranspose2d up2 =
      register_module("up2", nn::ConvTranspose2d(nn::ConvTranspose2dOptions(128, 64, 2).stride(2)));
  nn::Sequential merge2 = register_module("merge2", group_normed(128, 32));
  nn::Upsample up1 = register_module(
      "up1", nn::Upsample(nn::UpsampleOptions().scale_factor(std::vector{2.0, 2.0})));
  nn::Sequential merge1 = register_module("merge1", group_normed(64, 32));
  nn::Conv2d leave = register_module("leave", nn::Conv2d(32, 3, 1));
};

inline Workload unet() {
  return {nn::Sequential(std::make_shared<UNet>()), torch::randn({8, 3, 32, 32}),
          torch::randn({8, 3, 32, 32}), Objective::squared_error};
}

}  // namespace workloads
