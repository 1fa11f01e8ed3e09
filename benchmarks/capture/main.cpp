// What capture costs where it gains least, beside the same trainer without it: on many shapes that
// each come a few times, and on the first step of a model with very many tensors or calls.

#include <firesteel/firesteel.h>
#include <torch/torch.h>

#include <algorithm>
#include <chrono>
#include <cstdio>

namespace {

namespace fs = firesteel;
namespace nn = torch::nn;
using Data = std::vector<torch::data::Example<>>;

template <class Model>
double seconds_to_train(const Model& model, const std::vector<torch::Tensor>& weights,
                        const Data& data, int64_t epochs, bool capture) {
  auto trainer = fs::create_supervised_trainer(model, fs::AdamW(weights, 1e-4), nn::MSELoss(),
                                               {.capture = capture});
  const auto start = std::chrono::steady_clock::now();
  trainer.run(data, {.max_epochs = epochs});
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double many_lengths(int64_t width, bool capture) {
  Data data;
  for (int64_t length = 5; length < 65; ++length) {
    data.emplace_back(torch::randn({(length * 37) % 60 + 5, 8, width}), torch::Tensor());
    data.back().target = torch::randn_like(data.back().data);
  }
  nn::TransformerEncoder model(nn::TransformerEncoderOptions(
      nn::TransformerEncoderLayerOptions(width, 4).dim_feedforward(4 * width).dropout(0), 2));
  return seconds_to_train(model, model->parameters(), data, 4, capture);
}

double first_step(int64_t uses, bool shares_weight, bool capture) {
  std::vector<torch::Tensor> weights(shares_weight ? 1 : uses);
  for (torch::Tensor& weight : weights) weight = torch::eye(4).requires_grad_(true);
  const auto model = [&](torch::Tensor x) {
    for (int64_t i = 0; i < uses; ++i) x = x.mm(weights[shares_weight ? 0 : i]);
    return x;
  };
  return seconds_to_train(model, weights, {{torch::randn({2, 4}), torch::randn({2, 4})}}, 1,
                          capture);
}

void compare(const char* name, const std::function<double(bool capture)>& seconds) {
  constexpr int kRounds = 9;
  std::array<std::vector<double>, 2> times;
  for (int round = 0; round < kRounds; ++round) {
    for (const bool capture : {false, true}) {
      torch::manual_seed(0);
      times.at(capture ? 1 : 0).push_back(seconds(capture));
    }
  }
  for (std::vector<double>& list : times) std::ranges::sort(list);
  const double plain = times[0][kRounds / 2];
  const double captured = times[1][kRounds / 2];
  std::printf("| %s | %.3f | %.3f | %.2fx |\n", name, plain, captured, captured / plain);
}

}  // namespace

int main() {
  torch::set_num_threads(2);
  std::puts("| Seconds | Uncaptured | Captured | Ratio |\n|---|---|---|---|");
  compare("60 lengths, width 32", [](bool capture) { return many_lengths(32, capture); });
  compare("60 lengths, width 128", [](bool capture) { return many_lengths(128, capture); });
  compare("first step, 2,500 weights",
          [](bool capture) { return first_step(2500, false, capture); });
  compare("first step, 10,000 weights",
          [](bool capture) { return first_step(10000, false, capture); });
  compare("first step, 2,500 uses of one",
          [](bool capture) { return first_step(2500, true, capture); });
  compare("first step, 10,000 uses of one",
          [](bool capture) { return first_step(10000, true, capture); });
}
