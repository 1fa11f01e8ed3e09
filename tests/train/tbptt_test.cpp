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

}  // namespace
