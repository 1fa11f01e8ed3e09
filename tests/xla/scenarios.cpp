// Small programs that the tests of whole processes run: xla_scenarios NAME [ARGUMENT].

#include <firesteel/firesteel.h>
#include <torch/torch.h>

#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>

#include "firesteel/backends/xla/target_compiler.h"
#include "firesteel/devices/device.h"

namespace fs = firesteel;

namespace {

using torch::Tensor;
using Words = std::vector<std::string>;

void compute(const Words& words) {
  const Tensor x = torch::arange(6.0).view({2, 3}).to(fs::device("xla"));
  std::cout << (x + 1).repeat({std::stoi(words.at(0)), 1}).cpu()[0][1].item<float>() << '\n';
}

void stay_on_cpu(const Words& /*words*/) {
  torch::ones({1}, torch::requires_grad()).sum().backward();
}

void survive(const Words& words) {
  try {
    compute({"1"});
  } catch (const fs::Error& error) {
    std::cout << error.what() << '\n';
  }
  for (size_t i = 0; i + 1 < words.size(); i += 2)
    setenv(words[i].c_str(), words[i + 1].c_str(), 1);
  compute({"2"});
}

void misbehave(const Words& words) {
  const Tensor x = torch::ones({4, 40}).to(fs::device("xla"));
  const std::map<std::string, std::function<Tensor(int64_t)>> steps{
      {"shape", [&](int64_t i) { return torch::ones({i}).to(x.device()).exp(); }},
      {"value", [&](int64_t i) { return (x + 1).select(1, i).exp(); }},
      {"operator",
       [&](int64_t i) {
         Tensor y = x;
         for (int bit = 0; bit < 4; ++bit) y = (i >> bit) % 2 == 0 ? y.sin() : y.tanh();
         return y;
       }},
      {"read", [&](int64_t /*i*/) { return x * x.sum().item<float>(); }},
      {"fallback", [&](int64_t /*i*/) { return x.nonzero(); }},
      {"nothing", [&](int64_t i) { return x * i; }}};
  fs::make_engine([&](fs::EngineBase& engine) {
    return steps.at(words.at(0))(engine.state().iteration);
  }).run({.epoch_length = 12});
}

void train_on_one_core(const Words& words) {
  const torch::Device device = fs::device(words.at(0));
  torch::nn::Linear model(2048, 4096);
  model->to(device);
  auto trainer =
      fs::create_supervised_trainer(model, fs::AdamW(model->parameters()), torch::nn::MSELoss());
  fs::DeviceInfo(device).attach(trainer);
  nlohmann::json seen{{"version", fs::tpu_version(device).value_or("none")}};
  for (const torch::Device each : fs::devices())
    seen["before"][each.str()] = fs::memory_info(each).free.value();
  trainer.run(
      std::vector<torch::data::Example<>>(3, {torch::ones({2, 2048}), torch::ones({2, 4096})}));
  for (const auto& [name, value] : trainer.state().metrics)
    seen["metrics"][name] = value.as<double>();
  std::cout << seen << '\n';
}

// A stack of square layers, made on the device, with a stock optimizer: WIDTH LAYERS ACCUMULATE.
void train_stack(const Words& words) {
  const torch::Device device = fs::device("auto");
  const int64_t width = std::stoi(words.at(0));
  std::vector<Tensor> weights(std::stoi(words.at(1)));
  for (Tensor& weight : weights)
    weight = (torch::randn({width, width}, device) / width).requires_grad_();
  const auto model = [&](Tensor x) {
    for (const Tensor& weight : weights) x = x.mm(weight).relu();
    return words.size() > 3 ? x * x.detach().igamma(x.detach()).sum().item<float>() : x;
  };
  auto trainer =
      fs::create_supervised_trainer(model, torch::optim::Adam(weights), torch::nn::MSELoss(),
                                    {.gradient_accumulation_steps = std::stoi(words.at(2))});
  std::cout << "training on " << fs::describe(device) << '\n';
  trainer.run(std::vector<torch::data::Example<>>(
      20, {torch::ones({256, width}), torch::ones({256, width})}));
}

// One layer, whose step is captured and leaves no gradient behind.
void train_captured(const Words& /*words*/) {
  torch::nn::Linear model(torch::nn::LinearOptions(512, 512).bias(false));
  model->to(fs::device("auto"));
  auto trainer =
      fs::create_supervised_trainer(model, fs::Adam(model->parameters()), torch::nn::MSELoss(),
                                    {.capture = true, .keep_gradients = false});
  trainer.run(
      std::vector<torch::data::Example<>>(20, {torch::ones({8, 512}), torch::ones({8, 512})}));
}

// Trains attention with grouped heads and dropout: bf16|fp16 autocast|plain causal|masked.
void train_attention(const Words& words) {
  const bool is_plain = words.at(1) == "plain";
  const bool is_causal = words.at(2) == "causal";
  const auto narrow = words.at(0) == "bf16" ? torch::kBFloat16 : torch::kHalf;
  const auto options = torch::device(fs::device("xla")).dtype(is_plain ? narrow : torch::kFloat);
  std::vector<Tensor> heads;
  for (const int64_t count : {6, 2, 2})
    heads.push_back(torch::randn({3, count, 5, 8}).to(options).requires_grad_());
  const auto model = [&](const Tensor& mask) {
    return torch::scaled_dot_product_attention(heads[0], heads[1], heads[2],
                                               is_causal ? std::nullopt : std::optional(mask), 0.1,
                                               is_causal, {}, /*enable_gqa=*/true)
        .to(torch::kFloat);
  };
  auto trainer = fs::create_supervised_trainer(
      model, fs::SGD(heads, 0.1), torch::nn::MSELoss(),
      {.amp_mode = fs::parse_amp_mode(is_plain ? "off" : words[0]), .capture = !is_plain});
  trainer.run(std::vector<torch::data::Example<>>(
      4, {torch::rand({3, 1, 1, 5}) < 0.8, torch::ones({3, 6, 5, 8})}));
}

// A first layer with few channels, a usual one and a depthwise one, under autocast.
void train_convolutions(const Words& /*words*/) {
  namespace nn = torch::nn;
  nn::Sequential model(nn::Conv2d(1, 8, 3), nn::Conv2d(8, 8, 3),
                       nn::Conv2d(nn::Conv2dOptions(8, 8, 3).groups(8)));
  model->to(fs::device("xla"));
  fs::create_supervised_trainer(model, fs::SGD(model->parameters(), 0.1), nn::MSELoss(),
                                {.amp_mode = fs::AmpMode::bf16})
      .run(std::vector<torch::data::Example<>>(
          1, {torch::ones({2, 1, 12, 12}), torch::ones({2, 8, 6, 6})}));
}

// Attention on tokens or on an image's patches, and many scores for each: tokens|images BATCH.
// A further word has the step captured.
void train_on_rows(const Words& words) {
  constexpr int64_t kLength = 256;
  constexpr int64_t kWidth = 64;
  constexpr int64_t kClasses = 2048;
  const bool on_tokens = words.at(0) == "tokens";
  const int64_t rows = std::stoi(words.at(1));
  const auto options = torch::device(fs::device("auto")).requires_grad(true);
  const Tensor first = on_tokens ? torch::ones({kClasses, kWidth}, options)
                                 : torch::ones({kWidth, 3, 2, 2}, options);
  const Tensor last = torch::ones({kClasses, kWidth}, options);
  const auto model = [&](Tensor x) {
    x = on_tokens ? torch::embedding(first, x) : torch::conv2d(x, first, {}, 2).flatten(2).mT();
    const Tensor heads = x.reshape({rows, kLength, 8, -1}).transpose(1, 2);
    const Tensor shared = heads.narrow(1, 0, 2);
    x = torch::scaled_dot_product_attention(heads, shared, shared, {}, 0, true, {}, true);
    return torch::linear(x.transpose(1, 2).flatten(2), last);
  };
  const auto loss = [](const Tensor& scores, const Tensor& y) {
    return torch::cross_entropy_loss(scores.flatten(0, 1), y.flatten());
  };
  const Tensor tokens = torch::zeros({rows, kLength}, torch::kLong);
  fs::create_supervised_trainer(model, fs::SGD({first, last}, 0.1), loss,
                                {.capture = words.size() > 2})
      .run(std::vector<torch::data::Example<>>(
          6, {on_tokens ? tokens : torch::ones({rows, 3, 32, 32}), tokens}));
}

// TARGET FILE...: a line of JSON for each program, with the compiler's refusal or null.
void compile_programs(const Words& words) {
  for (const std::string& path : std::span(words).subspan(1)) {
    nlohmann::json refusal;
    try {
      fs::detail::xla::compile_for(words[0], fs::detail::concat(std::ifstream(path).rdbuf()), 0);
    } catch (const fs::Error& error) {
      refusal = error.what();
    }
    std::cout << refusal << '\n' << std::flush;
  }
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, void (*)(const Words&)> scenarios{
      {"compute", compute},
      {"stay_on_cpu", stay_on_cpu},
      {"survive", survive},
      {"misbehave", misbehave},
      {"train_on_one_core", train_on_one_core},
      {"train_stack", train_stack},
      {"train_captured", train_captured},
      {"train_attention", train_attention},
      {"train_convolutions", train_convolutions},
      {"train_on_rows", train_on_rows},
      {"compile_programs", compile_programs}};
  try {
    scenarios.at(argv[1])({argv + 2, argv + argc});
  } catch (const std::exception& error) {
    std::cerr << fs::detail::message_of(error) << '\n';
    return 1;
  }
}
