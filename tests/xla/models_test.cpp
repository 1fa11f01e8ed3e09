// Whole models train as on the CPU, with no fallback, and no compile after the third step.

#include "firesteel/optim/fused.h"
#include "firesteel/train/trainer.h"
#include "tests/xla/compare.h"

namespace {

namespace nn = torch::nn;
using torch::Tensor;

struct Translator : nn::Module {
  Tensor forward(const Tensor& tokens) {
    const Tensor x = embed(tokens).transpose(0, 1);
    const Tensor causal =
        nn::TransformerImpl::generate_square_subsequent_mask(x.size(0)).to(x.device());
    return head(core(x, x, Tensor(), causal, Tensor(), tokens == 10)).permute({1, 2, 0});
  }

  nn::Embedding embed = register_module("embed", nn::Embedding(11, 16));
  nn::Transformer core = register_module(
      "core", nn::Transformer(nn::TransformerOptions(16, 2, 1, 1).dim_feedforward(32).dropout(0)));
  nn::Linear head = register_module("head", nn::Linear(16, 11));
};

struct Tagger : nn::Module {
  Tensor forward(const Tensor& tokens) {
    return std::get<0>(gru(std::get<0>(lstm(embed(tokens))))).transpose(1, 2);
  }

  nn::Embedding embed = register_module("embed", nn::Embedding(11, 8));
  nn::LSTM lstm = register_module(
      "lstm", nn::LSTM(nn::LSTMOptions(8, 6).bidirectional(true).batch_first(true)));
  nn::GRU gru = register_module("gru", nn::GRU(nn::GRUOptions(12, 11).batch_first(true)));
};

struct UNet : nn::Module {
  static nn::Sequential stage(int64_t inputs, int64_t outputs) {
    return nn::Sequential(nn::Conv2d(nn::Conv2dOptions(inputs, outputs, 3).padding(1).bias(false)),
                          nn::BatchNorm2d(outputs), nn::ReLU());
  }

  Tensor forward(const Tensor& images) {
    const Tensor fine = top->forward(images);
    const Tensor middle = down->forward(torch::max_pool2d(fine, 2));
    const Tensor coarse = torch::upsample_bilinear2d(
        bottom->forward(torch::max_pool2d(middle, 3, 2, 1)), {6, 6}, false);
    return head(torch::cat({fine, torch::group_norm(up(torch::cat({middle, coarse}, 1)), 2)}, 1));
  }

  nn::Sequential top = register_module("top", stage(1, 4));
  nn::Sequential down = register_module("down", stage(4, 8));
  nn::Sequential bottom = register_module("bottom", stage(8, 8));
  nn::ConvTranspose2d up =
      register_module("up", nn::ConvTranspose2d(nn::ConvTranspose2dOptions(16, 4, 2).stride(2)));
  nn::Conv2d head = register_module("head", nn::Conv2d(8, 3, 1));
};

template <class Model>
Tensor train_on(torch::Device device, const std::vector<torch::data::Example<>>& data) {
  torch::manual_seed(0);
  const auto model = std::make_shared<Model>();
  model->to(device);
  auto trainer = fs::create_supervised_trainer(
      model, fs::SGD(model->parameters(), fs::SGDOptions(0.1).momentum(0.9)),
      nn::CrossEntropyLoss(), {.clip_grad_norm = 1});
  const fs::testing::XlaDelta run;
  fs::testing::XlaDelta steady;
  fs::testing::Tensors results;
  trainer.on(fs::events::iteration_started.once(4), [&] { steady = {}; });
  trainer.on(fs::events::iteration_completed,
             [&] { results.push_back(trainer.state().output.loss); });
  trainer.run(data, {.max_epochs = 5});
  EXPECT_THAT(run.fallbacks(), testing::IsEmpty());
  EXPECT_EQ(steady.compiles(), 0);
  // LibTorch's attention compares its inputs with torch::equal, and each such read cuts the graph.
  if (!std::same_as<Model, Translator>) {
    // Two epochs, each of one step and one check of the weights.
    EXPECT_EQ(steady.executions(), device.is_xla() ? 4 : 0);
  }
  for (const Tensor& parameter : model->parameters()) results.push_back(parameter);
  for (Tensor& result : results) result = result.detach().cpu().flatten();
  return torch::cat(results);
}

template <class Model>
void expect_same_training(const Tensor& inputs, const Tensor& targets) {
  EXPECT_TRUE(fs::testing::close(train_on<Model>(fs::testing::device(), {{inputs, targets}}),
                                 train_on<Model>(torch::kCPU, {{inputs, targets}}), 1e-3, 1e-4));
}

TEST(Models, Transformer) {
  expect_same_training<Translator>(torch::randint(11, {3, 5}), torch::randint(11, {3, 5}));
}
TEST(Models, Lstm) {
  expect_same_training<Tagger>(torch::randint(11, {3, 4}), torch::randint(11, {3, 4}));
}
TEST(Models, UNet) {
  expect_same_training<UNet>(torch::randn({2, 1, 12, 12}), torch::randint(3, {2, 12, 12}));
}

}  // namespace
