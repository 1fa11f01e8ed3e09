#include "benchmarks/steps/workloads.h"

#include <torch/torch.h>

namespace {

namespace nn = torch::nn;

constexpr int64_t kWidth = 128;
constexpr int64_t kHeads = 4;
constexpr int64_t kVocabulary = 256;

struct Block : nn::Module {
  torch::Tensor forward(const torch::Tensor& x) {
    const auto heads =
        qkv(norm1(x)).view({x.size(0), x.size(1), 3, kHeads, -1}).permute({2, 0, 3, 1, 4}).unbind();
    const auto attended = torch::scaled_dot_product_attention(heads[0], heads[1], heads[2], {}, 0,
                                                              /*is_causal=*/true);
    const auto y = x + project(attended.transpose(1, 2).flatten(2));
    return y + down(torch::gelu(up(norm2(y))));
  }

  nn::LayerNorm norm1 = register_module("norm1", nn::LayerNorm(nn::LayerNormOptions({kWidth})));
  nn::LayerNorm norm2 = register_module("norm2", nn::LayerNorm(nn::LayerNormOptions({kWidth})));
  nn::Linear qkv = register_module("qkv", nn::Linear(kWidth, 3 * kWidth));
  nn::Linear project = register_module("project", nn::Linear(kWidth, kWidth));
  nn::Linear up = register_module("up", nn::Linear(kWidth, 4 * kWidth));
  nn::Linear down = register_module("down", nn::Linear(4 * kWidth, kWidth));
};

Workload perceptron(int64_t batch, int64_t inputs, int64_t first, int64_t second, int64_t classes) {
  return {nn::Sequential(nn::Linear(inputs, first), nn::ReLU(), nn::Linear(first, second),
                         nn::ReLU(), nn::Linear(second, classes)),
          torch::randn({batch, inputs}), torch::randint(classes, {batch})};
}

Workload convolutional() {
  nn::Sequential model;
  for (const auto& [inputs, outputs] : {std::pair(1, 32), std::pair(32, 64)}) {
    model->push_back(nn::Conv2d(nn::Conv2dOptions(inputs, outputs, 3).padding(1)));
    model->push_back(nn::BatchNorm2d(outputs));
    model->push_back(nn::ReLU());
    model->push_back(nn::MaxPool2d(2));
  }
  model->push_back(nn::Flatten());
  model->push_back(nn::Linear(3136, 10));
  return {model, torch::randn({64, 1, 28, 28}), torch::randint(10, {64})};
}

Workload transformer() {
  nn::Sequential model(nn::Embedding(kVocabulary, kWidth));
  for (int i = 0; i < 4; ++i) model->push_back(std::make_shared<Block>());
  model->push_back(nn::LayerNorm(nn::LayerNormOptions({kWidth})));
  model->push_back(nn::Linear(kWidth, kVocabulary));
  model->push_back(nn::Flatten(nn::FlattenOptions().start_dim(0).end_dim(1)));
  return {model, torch::randint(kVocabulary, {16, 64}), torch::randint(kVocabulary, {16 * 64})};
}

}  // namespace

Workload make_workload(const std::string& name) {
  if (name == "tiny") return perceptron(32, 16, 64, 64, 4);
  if (name == "mlp") return perceptron(64, 784, 256, 128, 10);
  if (name == "cnn") return convolutional();
  TORCH_CHECK(name == "gpt", "expected the workload tiny, mlp, cnn or gpt, got '", name, "'");
  return transformer();
}
