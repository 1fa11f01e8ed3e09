#pragma once

// ResNet-18, with the names that its weights have in timm and torchvision.

#include <torch/torch.h>

inline torch::nn::Conv2d convolution(int64_t inputs, int64_t outputs, int64_t size,
                                     int64_t stride) {
  return torch::nn::Conv2d(
      torch::nn::Conv2dOptions(inputs, outputs, size).stride(stride).padding(size / 2).bias(false));
}

struct ResidualImpl : torch::nn::Module {
  ResidualImpl(int64_t inputs, int64_t outputs)
      : conv1(register_module("conv1", convolution(inputs, outputs, 3, outputs / inputs))),
        conv2(register_module("conv2", convolution(outputs, outputs, 3, 1))),
        bn1(register_module("bn1", torch::nn::BatchNorm2d(outputs))),
        bn2(register_module("bn2", torch::nn::BatchNorm2d(outputs))) {
    if (inputs == outputs) return;
    downsample = register_module(
        "downsample",
        torch::nn::Sequential(convolution(inputs, outputs, 1, 2), torch::nn::BatchNorm2d(outputs)));
  }

  torch::Tensor forward(const torch::Tensor& x) {
    const torch::Tensor y = bn2(conv2(bn1(conv1(x)).relu()));
    return (y + (downsample ? downsample->forward(x) : x)).relu();
  }

  torch::nn::Conv2d conv1, conv2;
  torch::nn::BatchNorm2d bn1, bn2;
  torch::nn::Sequential downsample{nullptr};
};
TORCH_MODULE(Residual);

struct ResNet18Impl : torch::nn::Module {
  explicit ResNet18Impl(int64_t classes)
      : conv1(register_module("conv1", convolution(3, 64, 7, 2))),
        bn1(register_module("bn1", torch::nn::BatchNorm2d(64))),
        fc(register_module("fc", torch::nn::Linear(512, classes))) {
    int64_t inputs = 64;
    for (const int64_t width : {64, 128, 256, 512}) {
      layers.emplace_back(Residual(std::exchange(inputs, width), width), Residual(width, width));
      register_module(c10::str("layer", layers.size()), layers.back());
    }
  }

  torch::Tensor forward(torch::Tensor x) {
    x = torch::max_pool2d(bn1(conv1(x)).relu(), /*kernel_size=*/3, /*stride=*/2, /*padding=*/1);
    for (torch::nn::Sequential& layer : layers) x = layer->forward(x);
    return fc(x.mean({2, 3}));
  }

  torch::nn::Conv2d conv1;
  torch::nn::BatchNorm2d bn1;
  torch::nn::Linear fc;
  std::vector<torch::nn::Sequential> layers;
};
TORCH_MODULE(ResNet18);
