// What a batch's loss counts for, and the shapes that it is given.

#include "firesteel/metrics/loss.h"

#include <fstream>

#include "firesteel/formats/tables/csv.h"
#include "tests/train/problems.h"

namespace {

using fs::testing::Batches;
using fs::testing::close;
using fs::testing::device;
using torch::Tensor;
namespace nn = torch::nn;
using LossFn = fs::Loss::Function;

/// Two rows with 1 and 3 tokens. The inputs are logits of two classes.
Batches padded_rows(const Tensor& logits) {
  return {{logits, torch::tensor({{0, -100, -100}})}, {logits, torch::tensor({{1, 1, 1}})}};
}

/// A bias on the logits after one window of all the batches, with SGD at 1.
Tensor bias_after(const LossFn& loss, const Batches& batches, bool capture = false) {
  const Tensor bias = torch::zeros({2, 1}, torch::device(device()).requires_grad(true));
  fs::create_supervised_trainer(
      [&](const Tensor& x) { return x + bias; }, torch::optim::SGD({bias}, 1), loss,
      {.gradient_accumulation_steps = std::ssize(batches), .capture = capture})
      .run(batches);
  return bias.flatten();
}

double evaluated(const LossFn& loss, const Batches& batches) {
  return fs::create_supervised_evaluator([](const Tensor& x) { return x; },
                                         {{"loss", fs::Loss(loss)}}, {.device = device()})
      .run(batches)
      .metrics.get<double>("loss");
}

TEST(LossWeights, AWindowCountsTheTokensThatAreNotIgnored) {
  for (const bool capture : {false, true}) {
    EXPECT_TRUE(
        close(bias_after(nn::CrossEntropyLoss(), padded_rows(torch::zeros({1, 2, 3})), capture),
              torch::tensor({-0.25F, 0.25F})));
  }
}

TEST(LossWeights, TheMetricCountsTheTokensThatAreNotIgnored) {
  const Tensor logits = torch::tensor({0.0F, 4.0F}).view({1, 2, 1}).repeat({1, 1, 3});
  const double right = std::log1p(std::exp(-4.0));
  EXPECT_NEAR(evaluated(nn::CrossEntropyLoss(), padded_rows(logits)), (4 + 4 * right) / 4, 1e-6);
}

TEST(LossWeights, AWindowAndTheMetricEqualOneBatch) {
  const Tensor x = torch::randn({6, 2, 3});
  const Tensor labels = torch::randint(2, {6, 3});
  const Tensor padded = labels.masked_fill(torch::rand({6, 3}) < 0.4, -100);
  padded[3].fill_(-100);
  const Tensor reals = torch::randn({6, 2, 3});
  const Tensor weights = torch::tensor({0.2F, 3.0F}).to(device());
  using Options = nn::CrossEntropyLossOptions;
  const std::vector<std::tuple<const char*, LossFn, Tensor>> cases{
      {"ignored labels", nn::CrossEntropyLoss(), padded},
      {"another ignored label", nn::CrossEntropyLoss(Options().ignore_index(0)), labels},
      {"class weights", nn::CrossEntropyLoss(Options().weight(weights)), padded},
      {"smoothing", nn::CrossEntropyLoss(Options().weight(weights).label_smoothing(0.2)), padded},
      {"soft targets", nn::CrossEntropyLoss(Options().weight(weights)), reals.softmax(1)},
      {"a sum", nn::CrossEntropyLoss(Options().reduction(torch::kSum)), padded},
      {"a sum of squares", nn::MSELoss(nn::MSELossOptions(torch::kSum)), reals},
      {"a lambda",
       [](const Tensor& y_pred, const Tensor& y) {
         return torch::nll_loss(y_pred.log_softmax(1).transpose(1, 2).flatten(0, 1), y.flatten());
       },
       padded},
      {"a divided sum",
       [](const Tensor& y_pred, const Tensor& y) {
         return torch::mse_loss(y_pred, y, at::Reduction::Sum) / y.size(0);
       },
       reals},
      {"a sum that is divided in place",
       [](const Tensor& y_pred, const Tensor& y) {
         return torch::mse_loss(y_pred, y, at::Reduction::Sum).div_(y.size(0));
       },
       reals}};
  for (const auto& [name, loss, y] : cases) {
    SCOPED_TRACE(name);
    const Tensor bias = torch::zeros({2, 1}, torch::device(device()).requires_grad(true));
    const Tensor whole = loss(x.to(device()) + bias, y.to(device()));
    whole.backward();
    Batches batches;
    for (const auto& [begin, end] : {std::pair(0, 3), {3, 4}, {4, 6}}) {
      batches.emplace_back(x.slice(0, begin, end), y.slice(0, begin, end));
    }
    EXPECT_TRUE(close(bias_after(loss, batches), -bias.grad().flatten(), 1e-4, 1e-5));
    EXPECT_NEAR(evaluated(loss, batches), whole.item<double>(), 1e-4);
  }
}

TEST(LossShapes, AColumnOfPredictionsMeetsAVectorOfTargets) {
  const fs::testing::TemporaryFolder folder;
  std::ofstream(folder / "line.csv") << "x,y\n-1,-2\n1,2\n";
  const fs::Table table = fs::read_csv(folder / "line.csv");
  const Batches data{{table.columns({"x"}), table.column("y")}};
  const LossFn by_hand = [](const Tensor& y_pred, const Tensor& y) {
    return (y_pred - y).square().mean();
  };
  for (const LossFn& loss : {LossFn(nn::MSELoss()), by_hand}) {
    fs::testing::Line line;
    fs::create_supervised_trainer(line.model, line.optimizer, loss).run(data, {.max_epochs = 60});
    EXPECT_NEAR(line.weight(), 2, 1e-4);
    EXPECT_EQ(evaluated(loss, data), 1);
  }
}

TEST(LossShapes, DimensionsOfSizeOneAreNeverBroadcast) {
  const Tensor values = torch::arange(12.0F);
  using Shape = std::vector<int64_t>;
  for (const auto& [predicted, target] :
       {std::pair<Shape, Shape>{{12}, {12, 1}}, {{3, 1, 2, 2}, {3, 2, 2}}, {{12, 1, 1}, {12}}}) {
    EXPECT_EQ(evaluated(nn::MSELoss(), {{values.view(predicted), values.view(target) + 1}}), 1);
  }
}

TEST(LossShapes, ALossThatAlignsThemItselfGetsThemAsTheyAre) {
  const LossFn loss = [](const Tensor& y_pred, const Tensor& y) {
    EXPECT_EQ(y.dim(), 1);
    return torch::mse_loss(y_pred.squeeze(1), y);
  };
  const Tensor values = torch::arange(3.0F);
  EXPECT_EQ(evaluated(loss, Batches(2, {values.unsqueeze(1), values + 2})), 4);
}

}  // namespace
