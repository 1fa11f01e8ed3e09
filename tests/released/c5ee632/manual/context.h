#pragma once

#include <firesteel/firesteel.h>
#include <torch/torch.h>

#include <iostream>
#include <thread>

namespace fs = firesteel;

/// What the examples in the docs may use without declaring it.
struct Context {
  torch::nn::Sequential model;
  fs::AdamW optimizer;
  torch::nn::CrossEntropyLoss loss_fn;
  torch::Device device;
  torch::Tensor images, labels;
  fs::TensorLoader data, test_data;
  fs::SupervisedEngine trainer, evaluator;
};

// References, since clang cannot capture a structured binding everywhere.
#define CONTEXT                                              \
  auto& model = context.model;                               \
  auto& optimizer = context.optimizer;                       \
  auto& loss_fn = context.loss_fn;                           \
  auto& device = context.device;                             \
  auto &images = context.images, &labels = context.labels;   \
  auto &data = context.data, &test_data = context.test_data; \
  auto &trainer = context.trainer, &evaluator = context.evaluator;
