#pragma once

// The models of the examples and of the benchmark, and others of the kinds that people train.

#include "benchmarks/steps/workloads.h"
#include "examples/cart_pole/network.h"
#include "examples/fashion_mnist/model.h"
#include "examples/fine_tune_gpt2/gpt2.h"
#include "examples/gan/models.h"
#include "examples/heat_equation/model.h"
#include "examples/transfer_learning/resnet.h"
#include "tests/exporter/models/specimen.h"

namespace specimens {

inline Specimen gpt2() {
  const Gpt2 model(
      Gpt2Config{.vocab_size = 50, .n_positions = 40, .n_embd = 16, .n_layer = 2, .n_head = 2});
  // Its weights are meant to be loaded.
  for (const Tensor& weight : model->parameters()) weight.detach().normal_(0, 0.3);
  Specimen specimen = plain(model, integers({B, L}, 50));
  specimen.most = model->config.n_positions;
  return specimen;
}

inline Specimen workload(const std::string& name) {
  const Workload made = make_workload(name);
  if (!made.inputs.is_floating_point()) {
    return plain(made.model, integers({B, L}, made.inputs.max().item<int64_t>()));
  }
  Shape shape = made.inputs.sizes().vec();
  shape[0] = B;
  return plain(made.model, reals(shape));
}

// An actor and a critic, with PPO's loss.
inline Specimen ppo() {
  const Parts parts;
  const auto network = [&](int64_t outputs) {
    return parts.add(nn::Sequential(nn::Linear(17, 16), nn::Tanh(), nn::Linear(16, outputs)));
  };
  auto forward = [actor = network(6), critic = network(1),
                  log_deviation = parts.parameter(torch::zeros(6))](const Tensors& x) mutable {
    const Tensor mean = actor->forward(x[0]);
    const Tensor value = critic->forward(x[0]).squeeze(-1);
    const Tensor log_chance =
        (-0.5 * ((x[1] - mean) / log_deviation.exp()).pow(2) - log_deviation).sum(-1);
    const Tensor ratio = (log_chance / 6 - x[2]).exp();
    const Tensor clipped = torch::min(ratio * x[3], ratio.clamp(0.8, 1.2) * x[3]);
    const Tensor entropy = log_deviation.expand_as(mean).sum() / mean.size(0);
    return Tensors{-clipped.mean() + 0.5 * (value - x[3]).square().mean() - 0.01 * entropy, mean,
                   value};
  };
  return {parts.module, forward, {reals({B, 17}), reals({B, 6}), fractions({B}), reals({B})}};
}

inline nn::Sequential normed(const Parts& parts, const nn::Conv2dOptions& options) {
  return parts.add(nn::Sequential(nn::Conv2d(options), nn::BatchNorm2d(options.out_channels())));
}

// A residual tower over a game's board.
inline Specimen tower() {
  const Parts parts;
  std::vector<nn::Sequential> layers;
  layers.reserve(5);
  for (int i = 0; i < 5; ++i)
    layers.push_back(normed(parts, nn::Conv2dOptions(8, 8, 3).padding(1)));
  auto forward = [layers, head = normed(parts, {8, 2, 1}),
                  policy = parts.add(nn::Linear(128, 64))](const Tensors& x) mutable {
    Tensor y = layers[0]->forward(x[0]).relu_();
    for (size_t i = 1; i < layers.size(); i += 2) {
      Tensor change = layers[i + 1]->forward(layers[i]->forward(y).relu_());
      change += y;
      y = change.relu_();
    }
    return Tensors{policy(head->forward(y).view({y.size(0), -1})).log_softmax(1)};
  };
  return {parts.module, forward, {reals({B, 8, 8, 8})}};
}

// An inverted residual with a gate.
inline Specimen mobile() {
  const Parts parts;
  auto forward = [stem = normed(parts, nn::Conv2dOptions(3, 6, 3).stride(2).padding(1)),
                  up = normed(parts, {6, 12, 1}),
                  each = normed(parts, nn::Conv2dOptions(12, 12, 3).padding(1).groups(12)),
                  gate = parts.add(nn::Linear(12, 12)), down = normed(parts, {12, 6, 1}),
                  head = parts.add(nn::Linear(6, 10))](const Tensors& x) mutable {
    const Tensor narrow = torch::silu(stem->forward(x[0]));
    Tensor wide = torch::silu(each->forward(torch::silu(up->forward(narrow))));
    wide = wide * gate(wide.mean({2, 3})).sigmoid().view({wide.size(0), -1, 1, 1});
    return Tensors{head((narrow + down->forward(wide)).mean({2, 3}))};
  };
  return {parts.module, forward, {reals({B, 3, L, W})}};
}

// RMS norm, rotary positions, grouped heads, SwiGLU and a tied embedding.
inline Specimen llama() {
  const Parts parts;
  const auto linear = [&](int64_t inputs, int64_t outputs) {
    return parts.add(nn::Linear(nn::LinearOptions(inputs, outputs).bias(false)));
  };
  auto forward = [embed = parts.add(nn::Embedding(30, 24)), query = linear(24, 24),
                  key = linear(24, 8), value = linear(24, 8), mix = linear(24, 24),
                  gate = linear(24, 32), up = linear(24, 32), down = linear(32, 24),
                  scale = parts.parameter(torch::ones(24))](const Tensors& x) mutable {
    const int64_t batch = x[0].size(0);
    const int64_t length = x[0].size(1);
    const auto norm = [&](const Tensor& y) {
      return y * torch::rsqrt(y.pow(2).mean(-1, true) + 1e-6) * scale;
    };
    const Tensor angles = torch::outer(torch::arange(length, scale.options()),
                                       torch::pow(1e4, torch::arange(2, scale.options()) / -2));
    const auto heads = [&](const Tensor& y) {
      return y.view({batch, length, -1, 4}).transpose(1, 2);
    };
    const auto turned = [&](const Tensor& y) {
      const Tensors half = heads(y).chunk(2, -1);
      return torch::cat({half[0] * angles.cos() - half[1] * angles.sin(),
                         half[0] * angles.sin() + half[1] * angles.cos()},
                        -1);
    };
    Tensor y = embed(x[0]);
    const Tensor attended = torch::scaled_dot_product_attention(
        turned(query(norm(y))), turned(key(norm(y))), heads(value(norm(y))), {}, 0,
        /*is_causal=*/true, {}, /*enable_gqa=*/true);
    y = y + mix(attended.transpose(1, 2).reshape({batch, length, 24}));
    y = y + down(torch::silu(gate(norm(y))) * up(norm(y)));
    return Tensors{torch::linear(norm(y), embed->weight)};
  };
  return {parts.module, forward, {integers({B, L}, 30)}};
}

// It resizes the lower level to the sizes that it reads from the upper one.
inline Specimen unet() {
  const Parts parts;
  auto forward = [first = normed(parts, nn::Conv2dOptions(2, 4, 3).padding(1)),
                  lower = normed(parts, nn::Conv2dOptions(4, 4, 3).padding(1)),
                  up =
                      parts.add(nn::ConvTranspose2d(nn::ConvTranspose2dOptions(4, 4, 2).stride(2))),
                  last = parts.add(nn::Conv2d(12, 1, 1))](const Tensors& x) mutable {
    const Tensor top = first->forward(x[0]).relu();
    const Tensor low = lower->forward(torch::max_pool2d(top, 2)).relu();
    const Tensor doubled = up(low);
    const Tensor padded = torch::constant_pad_nd(
        doubled, {0, top.size(3) - doubled.size(3), 0, top.size(2) - doubled.size(2)});
    const Tensor resized = F::interpolate(low, F::InterpolateFuncOptions()
                                                   .size(Shape{top.size(2), top.size(3)})
                                                   .mode(torch::kBilinear)
                                                   .align_corners(false));
    return Tensors{last(torch::cat({top, padded, resized}, 1))};
  };
  return {parts.module, forward, {reals({B, 2, L, W})}, 2};
}

// Patches, a class token, and LibTorch's encoder.
inline Specimen vit() {
  const Parts parts;
  auto forward = [patches = parts.add(nn::Conv2d(nn::Conv2dOptions(3, 8, 4).stride(4))),
                  token = parts.parameter(torch::randn({1, 1, 8})),
                  encoder = parts.add(nn::TransformerEncoderLayer(
                      nn::TransformerEncoderLayerOptions(8, 2).dim_feedforward(16)))](
                     const Tensors& x) mutable {
    const Tensor tokens = torch::cat(
        {token.expand({x[0].size(0), -1, -1}), patches(x[0]).flatten(2).transpose(1, 2)}, 1);
    return Tensors{encoder(tokens.transpose(0, 1))[0]};
  };
  return {parts.module, forward, {reals({B, 3, L, W})}, 4};
}

inline void add_whole_models(Catalog& catalog) {
  SPECIMEN("example.fashion_mnist", plain(make_model(), reals({B, 1, 28, 28})));
  SPECIMEN("example.generator", plain(make_generator(), reals({B, kNoise})));
  SPECIMEN("example.discriminator", plain(make_discriminator(), reals({B, 1, 28, 28})));
  SPECIMEN("example.cart_pole", plain(make_network(), reals({B, 4})));
  SPECIMEN("example.heat_equation", plain(make_leap(), reals({B, kPoints})));
  SPECIMEN("example.resnet", plain(ResNet18(5), reals({B, 3, L, W})));
  SPECIMEN("example.gpt2", gpt2());
  for (const std::string name : {"tiny", "mlp", "cnn", "gpt"}) {
    catalog["workload." + name] = [name] { return workload(name); };
  }
  SPECIMEN("kind.ppo", ppo());
  SPECIMEN("kind.tower", tower());
  SPECIMEN("kind.mobile", mobile());
  SPECIMEN("kind.llama", llama());
  SPECIMEN("kind.unet", unet());
  SPECIMEN("kind.vit", vit());
}

}  // namespace specimens
