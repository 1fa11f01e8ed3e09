// Batches, models and outputs of other types than the default ones.

#include "firesteel/metrics/accuracy.h"
#include "firesteel/metrics/regression/errors.h"
#include "tests/train/problems.h"

namespace {

using fs::testing::Line;
using torch::Tensor;
using Two = std::tuple<Tensor, Tensor>;

struct TwoHeads : torch::nn::Module {
  Two forward(const Tensor& a, const Tensor& b) const { return {w[0] * a, w[1] * b}; }
  Tensor w = register_parameter("w", torch::zeros({2}, fs::testing::device()));
};

TEST(Batches, SeveralInputsAndTargets) {
  TwoHeads model;
  const auto loss = [](const Two& y_pred, const Tensor& first, const Tensor& second) {
    return torch::mse_loss(std::get<0>(y_pred), first) +
           torch::mse_loss(std::get<1>(y_pred), second);
  };
  using Batch = std::pair<Two, Two>;
  auto trainer =
      fs::create_supervised_trainer<Batch>(model, torch::optim::SGD(model.parameters(), 0.1), loss);
  const Tensor one = torch::ones({1});
  trainer.run(std::vector<Batch>{{{one, 2 * one}, {3 * one, 4 * one}}});
  EXPECT_TRUE(fs::testing::close(model.w, torch::tensor({0.6F, 1.6F})));  // 0.1 * 2 x y
}

TEST(Batches, TheOptionsFunctionsSetTheTypes) {
  Line line;
  auto trainer = fs::create_supervised_trainer<float>(
      line.model, line.optimizer, torch::nn::MSELoss(),
      fs::TrainerOptions{
          .prepare_batch =
              [](float x, torch::Device device, bool /*non_blocking*/) {
                return std::pair(torch::full({1, 1}, x, device), torch::ones({1, 1}, device));
              },
          .model_fn = [](torch::nn::Linear& model,
                         const Tensor& x) { return std::pair(model(x), x); },
          .model_transform = [](const std::pair<Tensor, Tensor>& both) { return both.first; },
          .output_transform = [](const Tensor&, const Tensor&, const Tensor&,
                                 const Tensor& loss) { return loss.item<double>(); }});
  EXPECT_EQ(trainer.run(std::vector{2.0F}).output, 1.0);
  EXPECT_NEAR(line.weight(), 0.4, 1e-6);
}

TEST(Batches, ThePublicStepsWorkInAnEngineOfYourOwn) {
  Line line;
  const auto train = fs::supervised_training_step(line.model, line.optimizer, torch::nn::MSELoss());
  const auto evaluate = fs::supervised_evaluation_step(line.model);
  auto engine = fs::make_engine<torch::data::Example<>>(
      [=](fs::EngineBase& self, const torch::data::Example<>& batch) {
        train(self, batch);
        return evaluate(self, batch).y_pred;
      });
  EXPECT_NEAR(engine.run(Line::points()).output.item<double>(), 0.150141 * 1.3 + 0.360141, 1e-5);
  EXPECT_EQ(engine.state().optimizer_steps, 5);
}

TEST(Batches, AnEvaluatorReadsALibTorchLoader) {
  struct Parity : torch::data::Dataset<Parity> {
    torch::data::Example<> get(size_t index) override {
      return {torch::tensor({0.0F, index < 3 ? 1.0F : -1.0F}),
              torch::tensor(static_cast<int64_t>(index % 2))};
    }
    std::optional<size_t> size() const override { return 5; }
  };
  auto evaluator = fs::create_supervised_evaluator([](const Tensor& x) { return x; },
                                                   {{"accuracy", fs::Accuracy()}},
                                                   {.device = fs::testing::device()});
  const auto loader =
      torch::data::make_data_loader(Parity().map(torch::data::transforms::Stack<>()), 2);
  EXPECT_DOUBLE_EQ(evaluator.run(loader).metrics.get<double>("accuracy"), 0.4);  // Samples 1 and 4.
  EXPECT_EQ(evaluator.state().output.y_pred.device(), fs::testing::device());
}

TEST(Batches, AWrongLossNamesTheStepAndTheFix) {
  Line line;
  auto trainer = fs::create_supervised_trainer(
      line.model, line.optimizer, [](const Tensor& y_pred, const Tensor& y) { return y_pred - y; });
  EXPECT_THAT(fs::testing::error_of([&] {
                trainer.run(fs::testing::Batches{{torch::ones({2, 1}), torch::ones({2, 1})}});
              }),
              testing::AllOf(testing::HasSubstr("the step failed at iteration 1"),
                             testing::HasSubstr("shape [2, 1]; reduce it")));
}

TEST(Batches, ADictIsMovedAsAMapIs) {
  const fs::Dict batch{{"x", torch::ones({1})},
                       {"more", fs::Dict{{"list", std::vector{torch::ones({2})}}}},
                       {"name", "first"}};
  const fs::Dict moved = fs::convert_tensor(batch, torch::kMeta);
  EXPECT_TRUE(moved.get<Tensor>("x").is_meta());
  EXPECT_TRUE(moved.get<fs::Dict>("more").get<std::vector<Tensor>>("list")[0].is_meta());
  EXPECT_EQ(moved.get<std::string>("name"), "first");
  EXPECT_TRUE(batch.get<Tensor>("x").is_cpu());
}

TEST(Batches, ADictIsTheModelsInput) {
  using Batch = std::pair<fs::Dict, Tensor>;
  std::vector<Batch> data;
  for (const auto& point : Line::points()) {
    const double factor = data.size() == 3 ? 2 : 1;
    data.emplace_back(fs::Dict{{"x", point.data / factor}, {"factor", factor}}, point.target);
  }
  for (const bool capture : {false, true}) {
    Line line;
    const auto model = [&](const fs::Dict& x) {
      EXPECT_EQ(x.get<Tensor>("x").device(), fs::testing::device());
      return line.model(x.get<Tensor>("x") * x.get<double>("factor"));
    };
    fs::create_supervised_trainer<Batch>(model, line.optimizer, torch::nn::MSELoss(),
                                         {.capture = capture})
        .run(data);
    EXPECT_NEAR(line.weight(), 0.150141, 2e-6);
  }
}

TEST(Batches, AMetricOfSeveralHeadsIsRefusedUntilOneIsChosen) {
  const auto model = [](const Tensor& x) { return Two(x, x + 5); };
  const fs::testing::Batches data{{torch::ones({2}), torch::ones({2})}};
  const auto error = [&](const auto& options) {
    return fs::create_supervised_evaluator(model, {{"error", fs::MeanAbsoluteError()}}, options)
        .run(data)
        .metrics.template get<double>("error");
  };
  const auto refusal = testing::AllOf(testing::HasSubstr("the step has several"),
                                      testing::HasSubstr("model_transform"));
  EXPECT_THAT(fs::testing::error_of([&] { error(fs::EvaluatorOptions{}); }), refusal);
  EXPECT_EQ(error(fs::EvaluatorOptions{
                .model_transform = [](const Two& heads) { return std::get<1>(heads); }}),
            5);

  Line line;
  auto trainer = fs::create_supervised_trainer(
      [&](const Tensor& x) { return model(line.model(x)); }, line.optimizer,
      [](const Two& heads, const Tensor& y) { return torch::mse_loss(std::get<0>(heads), y); });
  fs::RunningAverage().attach(trainer, "loss");
  EXPECT_TRUE(trainer.run(Line::points()).metrics.contains("loss"));
  fs::MeanAbsoluteError().attach(trainer, "error");
  EXPECT_THAT(fs::testing::error_of([&] { trainer.run(Line::points()); }), refusal);
}

}  // namespace
