#include "firesteel/train/tbptt.h"

#include <torch/torch.h>

#include "tests/support/support.h"

namespace {

using fs::testing::close;
using fs::testing::device;

TEST(Tbptt, StepsOnEachPieceWithTheHiddenStateCarriedOn) {
  const at::Tensor x = at::randn({5, 2, 3});
  const at::Tensor y = at::randn({5, 2, 4});
  torch::nn::LSTM expected(3, 4);
  torch::nn::LSTM model(3, 4);
  for (const auto& item : model->named_parameters())
    item.value().detach().copy_(expected->named_parameters()[item.key()].detach());
  model->to(device());

  torch::optim::SGD plain(expected->parameters(), 0.5);
  std::optional<std::tuple<at::Tensor, at::Tensor>> hidden;
  std::vector<at::Tensor> predictions;
  for (int64_t t = 0; t < 5; t += 2) {
    const auto [y_pred, after] = expected->forward(x.slice(0, t, t + 2), hidden);
    plain.zero_grad();
    at::mse_loss(y_pred, y.slice(0, t, t + 2)).backward();
    plain.step();
    hidden = {std::get<0>(after).detach(), std::get<1>(after).detach()};
    predictions.push_back(y_pred);
  }

  auto trainer = fs::create_supervised_tbptt_trainer(
      model, torch::optim::SGD(model->parameters(), 0.5), torch::nn::MSELoss(), {.tbtt_step = 2});
  std::vector<int64_t> lengths;
  trainer.on(fs::events::time_iteration_completed,
             [&] { lengths.push_back(trainer.state().output.y.size(0)); });
  const auto& state = trainer.run(std::vector<torch::data::Example<>>{{x, y}});
  EXPECT_THAT(lengths, ::testing::ElementsAre(2, 2, 1));
  EXPECT_EQ(state.optimizer_steps, 3);
  EXPECT_TRUE(close(state.output.y_pred, at::cat(predictions)));
  EXPECT_TRUE(close(state.output.loss, at::mse_loss(at::cat(predictions), y)));
  for (const auto& item : model->named_parameters())
    EXPECT_TRUE(close(item.value(), expected->named_parameters()[item.key()])) << item.key();
  EXPECT_THAT(fs::testing::error_of(
                  [&] { trainer.run(std::vector<torch::data::Example<>>{{x, y.slice(0, 1)}}); }),
              ::testing::HasSubstr("expected x and y with the same time steps in dimension 0"));
}

TEST(Tbptt, TheOutputsLossIsThatOfAllPiecesAsOne) {
  const at::Tensor x = at::randn({6, 3});
  const at::Tensor y = torch::tensor({0, 1, 2, -100, -100, -100});
  const at::Tensor bias = at::zeros({3}, device()).requires_grad_();
  const auto model = [&](const at::Tensor& piece, const at::Tensor& /*hidden*/ = {}) {
    return std::tuple(piece + bias, piece);
  };
  for (const auto reduction : {at::Reduction::Mean, at::Reduction::Sum}) {
    const auto loss = [=](const at::Tensor& y_pred, const at::Tensor& labels) {
      return at::cross_entropy_loss(y_pred, labels, {}, reduction);
    };
    auto trainer = fs::create_supervised_tbptt_trainer(model, torch::optim::SGD({bias}, 0), loss,
                                                       {.tbtt_step = 2});
    EXPECT_TRUE(
        close(trainer.run(std::vector<torch::data::Example<>>{{x, y}}).output.loss, loss(x, y)));
  }
}

TEST(Tbptt, ALambdaResumesWithItsRunningStatistics) {
  fs::Dict state;
  const auto mean_after = [&](int64_t epochs) {
    torch::nn::BatchNorm1d norm(1);
    norm->to(device());
    const auto model = [&](const at::Tensor& piece, const at::Tensor& /*hidden*/ = {}) {
      return std::tuple(norm(piece), piece);
    };
    auto trainer = fs::create_supervised_tbptt_trainer(
        model, torch::optim::SGD(norm->parameters(), 0.01), torch::nn::MSELoss(), {.tbtt_step = 2});
    if (!state.empty()) trainer.load_state_dict(state);
    const at::Tensor x = torch::tensor({{9.0F}, {11.0F}, {9.0F}, {11.0F}});
    trainer.run(std::vector<torch::data::Example<>>{{x, x}}, {.max_epochs = epochs});
    state = trainer.state_dict();
    return norm->running_mean.item<double>();
  };
  for (const int64_t epochs : {1, 1, 3}) {
    EXPECT_NEAR(mean_after(epochs), 10 * (1 - std::pow(0.9, 2 * epochs)), 1e-5);
  }
}

}  // namespace
