#pragma once

// GPT-2, with the names that its weights have in Transformers.

#include <firesteel/firesteel.h>
#include <torch/torch.h>

#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>

struct Gpt2Config {
  int64_t vocab_size = 50257, n_positions = 1024, n_embd = 768, n_layer = 12, n_head = 12;
  double embd_pdrop = 0.1, attn_pdrop = 0.1, resid_pdrop = 0.1, layer_norm_epsilon = 1e-5;
  std::string model_type, activation_function = "gelu_new";
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Gpt2Config, vocab_size, n_positions, n_embd,
                                                n_layer, n_head, embd_pdrop, attn_pdrop,
                                                resid_pdrop, layer_norm_epsilon, model_type,
                                                activation_function)

inline Gpt2Config read_config(const std::filesystem::path& path) {
  const auto json = nlohmann::json::parse(std::ifstream(path), nullptr, /*allow_exceptions=*/false);
  TORCH_CHECK(json.is_object(), "expected a JSON object in ", path);
  auto config = json.get<Gpt2Config>();
  TORCH_CHECK(config.model_type == "gpt2" && config.activation_function == "gelu_new",
              "expected a gpt2 with gelu_new in ", path, ", got '", config.model_type, "' with ",
              config.activation_function);
  return config;
}

/// A linear layer whose weight is `[inputs, outputs]`, as GPT-2 stores it.
struct Projection : torch::nn::Module {
  Projection(int64_t inputs, int64_t outputs)
      : weight(register_parameter("weight", torch::empty({inputs, outputs}))),
        bias(register_parameter("bias", torch::empty(outputs))) {}

  torch::Tensor forward(const torch::Tensor& x) const { return torch::linear(x, weight.t(), bias); }

  torch::Tensor weight, bias;
};

inline torch::nn::LayerNorm layer_norm(const Gpt2Config& config) {
  return torch::nn::LayerNorm(
      torch::nn::LayerNormOptions({config.n_embd}).eps(config.layer_norm_epsilon));
}

struct Block : torch::nn::Module {
  explicit Block(const Gpt2Config& config)
      : config(config),
        ln_1(register_module("ln_1", layer_norm(config))),
        ln_2(register_module("ln_2", layer_norm(config))) {
    const int64_t width = config.n_embd;
    const auto attn = register_module("attn", std::make_shared<Module>());
    const auto mlp = register_module("mlp", std::make_shared<Module>());
    qkv = attn->register_module("c_attn", std::make_shared<Projection>(width, 3 * width));
    mix = attn->register_module("c_proj", std::make_shared<Projection>(width, width));
    up = mlp->register_module("c_fc", std::make_shared<Projection>(width, 4 * width));
    down = mlp->register_module("c_proj", std::make_shared<Projection>(4 * width, width));
  }

  torch::Tensor forward(torch::Tensor x) {
    const auto heads =
        qkv->forward(ln_1(x)).unflatten(2, {3, config.n_head, -1}).transpose(1, 3).unbind(2);
    const auto attended = torch::scaled_dot_product_attention(heads[0], heads[1], heads[2], {},
                                                              is_training() ? config.attn_pdrop : 0,
                                                              /*is_causal=*/true);
    x = x + drop(mix->forward(attended.transpose(1, 2).flatten(2)));
    return x + drop(down->forward(torch::gelu(up->forward(ln_2(x)), "tanh")));
  }

  torch::Tensor drop(const torch::Tensor& x) const {
    return torch::dropout(x, config.resid_pdrop, is_training());
  }

  Gpt2Config config;
  torch::nn::LayerNorm ln_1, ln_2;
  std::shared_ptr<Projection> qkv, mix, up, down;
};

struct Gpt2Impl : torch::nn::Module {
  explicit Gpt2Impl(const Gpt2Config& config)
      : config(config),
        wte(register_module("wte", torch::nn::Embedding(config.vocab_size, config.n_embd))),
        wpe(register_module("wpe", torch::nn::Embedding(config.n_positions, config.n_embd))),
        blocks(register_module("h", torch::nn::Sequential())),
        ln_f(register_module("ln_f", layer_norm(config))) {
    for (int64_t i = 0; i < config.n_layer; ++i) blocks->push_back(std::make_shared<Block>(config));
  }

  /// From tokens `[batch, length]` to logits `[batch * length, vocabulary]`.
  torch::Tensor forward(const torch::Tensor& tokens) {
    const auto x = wte(tokens) + wpe->weight.narrow(0, 0, tokens.size(1));
    const auto features =
        ln_f(blocks->forward(torch::dropout(x, config.embd_pdrop, is_training())));
    return torch::linear(features.flatten(0, 1), wte->weight);
  }

  Gpt2Config config;
  torch::nn::Embedding wte, wpe;
  torch::nn::Sequential blocks;
  torch::nn::LayerNorm ln_f;
};
TORCH_MODULE(Gpt2);

/// `name` is a folder, or a model on the hub.
inline Gpt2 pretrained_gpt2(const std::string& name) {
  Gpt2 model(read_config(firesteel::pretrained_file(name, "config.json")));
  const auto rename = [](const std::string& key) {
    // Old files hold the causal masks, and some a second copy of the embedding.
    if (key.ends_with(".attn.bias") || key.ends_with(".masked_bias") || key == "lm_head.weight")
      return std::string();
    return key.starts_with("transformer.") ? key.substr(key.find('.') + 1) : key;
  };
  firesteel::load_state_dict(model, firesteel::load_weights(firesteel::pretrained_file(name)),
                             {.rename = rename});
  return model;
}
