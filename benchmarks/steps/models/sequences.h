#pragma once

// Models of tokens. Their layers draw their weights in the order of sequences.py.

#include <torch/torch.h>

#include "benchmarks/steps/workloads.h"

namespace workloads {

namespace nn = torch::nn;
using torch::Tensor;

inline nn::LayerNorm layer_norm() { return nn::LayerNorm(nn::LayerNormOptions({128})); }

inline Workload language_model(nn::Sequential model, int64_t vocabulary, int64_t batch,
                               int64_t length) {
  model->push_back(nn::Flatten(nn::FlattenOptions().start_dim(0).end_dim(1)));
  return {model, torch::randint(vocabulary, {batch, length}),
          torch::randint(vocabulary, {batch * length})};
}

struct GptBlock : nn::Module {
  Tensor forward(const Tensor& x) {
    const auto heads =
        qkv(norm1(x)).view({x.size(0), x.size(1), 3, 4, -1}).permute({2, 0, 3, 1, 4}).unbind();
    const auto attended = torch::scaled_dot_product_attention(heads[0], heads[1], heads[2], {}, 0,
                                                              /*is_causal=*/true);
    const auto y = x + project(attended.transpose(1, 2).flatten(2));
    return y + down(torch::gelu(up(norm2(y))));
  }

  nn::LayerNorm norm1 = register_module("norm1", layer_norm());
  nn::LayerNorm norm2 = register_module("norm2", layer_norm());
  nn::Linear qkv = register_module("qkv", nn::Linear(128, 384));
  nn::Linear project = register_module("project", nn::Linear(128, 128));
  nn::Linear up = register_module("up", nn::Linear(128, 512));
  nn::Linear down = register_module("down", nn::Linear(512, 128));
};

inline Workload gpt() {
  nn::Sequential model(nn::Embedding(256, 128));
  for (int i = 0; i < 4; ++i) model->push_back(std::make_shared<GptBlock>());
  model->push_back(layer_norm());
  model->push_back(nn::Linear(128, 256));
  return language_model(model, 256, 16, 64);
}

inline nn::Linear unbiased(int64_t inputs, int64_t outputs) {
  return nn::Linear(nn::LinearOptions(inputs, outputs).bias(false));
}

struct RmsNorm : nn::Module {
  Tensor forward(const Tensor& x) {
    return x * torch::rsqrt(x.pow(2).mean(-1, true) + 1e-6) * weight;
  }

  Tensor weight = register_parameter("weight", torch::ones(192));
};

struct LlamaBlock : nn::Module {
  static Tensor angles() {
    const Tensor rates = torch::pow(1e4, torch::arange(16.0) / -16);
    return torch::outer(torch::arange(128.0), rates).repeat({1, 2});
  }

  static Tensor heads(const Tensor& x) { return x.unflatten(-1, {-1, 32}).transpose(1, 2); }

  Tensor rotated(const Tensor& x) const {
    const auto halves = x.chunk(2, -1);
    return x * cos + torch::cat({-halves[1], halves[0]}, -1) * sin;
  }

  Tensor forward(const Tensor& x) {
    Tensor normed = norm1->forward(x);
    const Tensor attended = torch::scaled_dot_product_attention(
        rotated(heads(query(normed))), rotated(heads(key(normed))), heads(value(normed)), {}, 0,
        /*is_causal=*/true, {}, /*enable_gqa=*/true);
    const Tensor y = x + project(attended.transpose(1, 2).flatten(2));
    normed = norm2->forward(y);
    return y + down(torch::silu(gate(normed)) * up(normed));
  }

  std::shared_ptr<RmsNorm> norm1 = register_module("norm1", std::make_shared<RmsNorm>());
  std::shared_ptr<RmsNorm> norm2 = register_module("norm2", std::make_shared<RmsNorm>());
  nn::Linear query = register_module("query", unbiased(192, 192));
  nn::Linear key = register_module("key", unbiased(192, 64));
  nn::Linear value = register_module("value", unbiased(192, 64));
  nn::Linear project = register_module("project", unbiased(192, 192));
  nn::Linear gate = register_module("gate", unbiased(192, 512));
  nn::Linear up = register_module("up", unbiased(192, 512));
  nn::Linear down = register_module("down", unbiased(512, 192));
  Tensor cos = register_buffer("cos", angles().cos());
  Tensor sin = register_buffer("sin", angles().sin());
};

inline Workload llama() {
  nn::Sequential model(nn::Embedding(2048, 192));
  for (int i = 0; i < 3; ++i) model->push_back(std::make_shared<LlamaBlock>());
  model->push_back(std::make_shared<RmsNorm>());
  model->push_back(unbiased(192, 2048));
  return language_model(model, 2048, 4, 128);
}

struct Recurrent : nn::Module {
  Tensor forward(const Tensor& x) { return std::get<0>(gru(std::get<0>(lstm(x)))); }

  nn::LSTM lstm = register_module("lstm", nn::LSTM(nn::LSTMOptions(64, 128).batch_first(true)));
  nn::GRU gru = register_module("gru", nn::GRU(nn::GRUOptions(128, 128).batch_first(true)));
};

inline Workload recurrent() {
  return language_model(
      nn::Sequential{nn::Embedding(96, 64), std::make_shared<Recurrent>(), nn::Linear(128, 96)}, 96,
      32, 48);
}

struct EncoderBlock : nn::Module {
  Tensor forward(const Tensor& x, const Tensor& mask) {
    const auto heads = qkv(x).unflatten(-1, {3, 4, -1}).permute({2, 0, 3, 1, 4}).unbind();
    const Tensor attended = torch::scaled_dot_product_attention(heads[0], heads[1], heads[2], mask,
                                                                is_training() ? 0.1 : 0);
    const Tensor y = norm1(x + dropout(project(attended.transpose(1, 2).flatten(2))));
    return norm2(y + dropout(down(torch::gelu(up(y)))));
  }

  nn::LayerNorm norm1 = register_module("norm1", layer_norm());
  nn::LayerNorm norm2 = register_module("norm2", layer_norm());
  nn::Linear qkv = register_module("qkv", nn::Linear(128, 384));
  nn::Linear project = register_module("project", nn::Linear(128, 128));
  nn::Linear up = register_module("up", nn::Linear(128, 512));
  nn::Linear down = register_module("down", nn::Linear(512, 128));
  nn::Dropout dropout = register_module("dropout", nn::Dropout(0.1));
};

// Classifies a text by its first token. Token 0 is padding.
struct Encoder : nn::Module {
  Tensor forward(const Tensor& tokens) {
    const Tensor mask = (tokens != 0).unsqueeze(1).unsqueeze(1);
    const Tensor x = first->forward(embed(tokens) + positions, mask);
    return head(second->forward(x, mask).select(1, 0));
  }

  nn::Embedding embed = register_module("embed", nn::Embedding(1000, 128));
  Tensor positions = register_parameter("positions", torch::randn({64, 128}));
  std::shared_ptr<EncoderBlock> first = register_module("first", std::make_shared<EncoderBlock>());
  std::shared_ptr<EncoderBlock> second =
      register_module("second", std::make_shared<EncoderBlock>());
  nn::Linear head = register_module("head", nn::Linear(128, 4));
};

inline Workload encoder() {
  Workload work{nn::Sequential(std::make_shared<Encoder>()), torch::randint(1, 1000, {16, 64}),
                torch::randint(4, {16})};
  work.inputs.masked_fill_(torch::arange(64) >= torch::randint(32, 65, {16, 1}), 0);
  return work;
}

}  // namespace workloads
