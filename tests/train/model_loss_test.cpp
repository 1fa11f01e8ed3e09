// Batches and outputs by name, and a loss that the model computes itself.

#include "firesteel/handlers/terminate_on_nan.h"
#include "firesteel/metrics/accuracy.h"
#include "firesteel/metrics/loss.h"
#include "firesteel/metrics/text/language.h"
#include "firesteel/optim/fused.h"
#include "tests/train/problems.h"

namespace model_loss_test {
namespace {

namespace F = torch::nn::functional;
using fs::testing::close;
using fs::testing::device;
using fs::testing::error_of;
using testing::HasSubstr;
using torch::Tensor;

// As long as the vocabulary is large, so that no shape tells the two apart.
constexpr int64_t kLength = 6;

// Predicts each token from the one before, and shifts its labels as Transformers' models do.
struct Bigram : torch::nn::Module {
  Tensor logits(const Tensor& ids) const { return torch::embedding(table, ids); }
  Tensor loss(const Tensor& ids, const Tensor& labels) const {
    return F::cross_entropy(logits(ids).slice(1, 0, -1).flatten(0, 1),
                            labels.slice(1, 1).flatten());
  }
  fs::Dict forward(const fs::Dict& x) {
    ++calls;
    const Tensor& ids = x.get<Tensor>(x.contains("0") ? "0" : "input_ids");
    const fs::Value* const labels = x.find(x.contains("0") ? "1" : "labels");
    if (labels == nullptr) return {{"hidden", ids * 0}, {"logits", logits(ids)}};
    return {{"loss", loss(ids, labels->as<Tensor>())}, {"logits", logits(ids)}};
  }

  Tensor table = register_parameter(
      "table", torch::arange(kLength* kLength).square().sin().view({kLength, -1}).to(device()));
  int calls = 0;
};

struct FixedBigram : Bigram, fs::detail::FixedModel {
  std::vector<std::string> input_names() const override { return names; }
  int64_t revision() const override { return edits; }

  std::vector<std::string> names{"input_ids", "labels"};
  int64_t edits = 0;
};

// Its rows have these many labels that count, after the shift.
fs::Dict tokens(const std::vector<int64_t>& counted) {
  const Tensor ids = torch::randint(kLength, {std::ssize(counted), kLength});
  const Tensor is_left_out = torch::arange(kLength) > torch::tensor(counted).unsqueeze(1);
  return {{"input_ids", ids}, {"labels", ids.masked_fill(is_left_out, -100)}};
}

std::vector<fs::Dict> uneven() {
  torch::manual_seed(3);
  return {tokens({5, 5}), tokens({1, 0}), tokens({0, 0}), tokens({2, 4, 5})};
}

Tensor all_of(const std::vector<fs::Dict>& batches, const char* name) {
  std::vector<Tensor> parts;
  parts.reserve(batches.size());
  for (const fs::Dict& batch : batches) parts.push_back(batch.get<Tensor>(name));
  return torch::cat(parts).to(device());
}

Tensor loss_of_all(const Bigram& model, const std::vector<fs::Dict>& batches) {
  return model.loss(all_of(batches, "input_ids"), all_of(batches, "labels"));
}

Tensor after_one_large_batch(const std::vector<fs::Dict>& batches) {
  const Bigram model;
  loss_of_all(model, batches).backward();
  return model.table - model.table.grad();
}

template <class Batch = fs::Dict, class Model, class Loss = fs::ModelLoss,
          class Options = fs::TrainerOptions<>>
auto trainer_of(Model& model, const Options& options = {}, const Loss& loss = {}) {
  return fs::create_supervised_trainer<Batch>(model, fs::SGD(model.parameters(), 1), loss, options);
}

TEST(ModelLoss, AWindowEqualsOneLargeBatch) {
  const auto data = uneven();
  for (const bool capture : {false, true}) {
    Bigram model;
    auto trainer = trainer_of(model, {.gradient_accumulation_steps = 4, .capture = capture});
    fs::TerminateOnNan().attach(trainer);
    fs::Loss(fs::ModelLoss()).attach(trainer, "loss");
    const auto expected = loss_of_all(model, data).item<double>();
    EXPECT_NEAR(trainer.run(data).metrics.get<double>("loss"), expected, 1e-5);
    EXPECT_TRUE(close(model.table, after_one_large_batch(data)));
  }
}

TEST(ModelLoss, ALoneBatchWithNoLabelChangesNothing) {
  FixedBigram model;
  trainer_of(model).run(std::vector{tokens({0, 0})}, {.max_epochs = 2});
  EXPECT_TRUE(close(model.table, Bigram().table));
}

TEST(ModelLoss, TheModelMayReturnJustTheLossOrNameIt) {
  const auto data = uneven();
  const auto check = [&](const auto& wrap, const fs::ModelLoss& loss) {
    Bigram model;
    const auto lambda = [&](const auto& x) {
      return wrap(model.forward(x).template get<Tensor>("loss"));
    };
    auto evaluator = fs::create_supervised_evaluator<fs::Dict>(lambda, {{"loss", fs::Loss(loss)}},
                                                               {.device = device()});
    EXPECT_NEAR(evaluator.run(data).metrics.template get<double>("loss"),
                loss_of_all(model, data).item<double>(), 1e-5);
    fs::create_supervised_trainer<fs::Dict>(lambda, fs::SGD(model.parameters(), 1), loss,
                                            {.gradient_accumulation_steps = 4})
        .run(data);
    EXPECT_TRUE(close(model.table, after_one_large_batch(data)));
  };
  check([](const Tensor& loss) { return loss; }, {});
  check([](const Tensor& loss) { return fs::Dict{{"other", loss * 2}, {"mine", loss}}; },
        fs::ModelLoss("mine"));
}

TEST(ModelLoss, WhatIsMissingIsNamed) {
  Bigram model;
  const std::vector<fs::Dict> data{{{"input_ids", torch::zeros({2, 3}, torch::kLong)}}};
  EXPECT_THAT(error_of([&] { trainer_of(model).run(data); }),
              HasSubstr("named 'loss', got 'hidden' of shape [2, 3], 'logits' of shape [2, 3, 6]"));
  EXPECT_THAT(error_of([&] { trainer_of(model, {}, torch::nn::CrossEntropyLoss()).run(data); }),
              HasSubstr("'target' or 'labels' in the batch"));
  auto evaluator =
      fs::create_supervised_evaluator<fs::Dict>(model, {{"loss", fs::Loss(fs::ModelLoss())}});
  EXPECT_THAT(error_of([&] { evaluator.run(data); }), HasSubstr("are the labels in the batch?"));
}

TEST(ModelLoss, MetricsSeeTheShiftedLabels) {
  const auto data = uneven();
  FixedBigram model;
  const auto loss = loss_of_all(model, data).item<double>();
  const Tensor next = all_of(data, "labels").slice(1, 1);
  const Tensor hits = model.logits(all_of(data, "input_ids")).argmax(-1).slice(1, 0, -1) == next;
  const auto check = [&](auto engine) {
    fs::MetricSet{{"loss", fs::Loss(fs::ModelLoss())},
                  {"perplexity", fs::Perplexity()},
                  {"accuracy", fs::Accuracy()}}
        .attach(engine);
    const fs::Dict metrics = engine.run(data).metrics;
    EXPECT_NEAR(metrics.get<double>("loss"), loss, 1e-5);
    EXPECT_NEAR(metrics.get<double>("perplexity"), std::exp(loss), 1e-4);
    EXPECT_DOUBLE_EQ(metrics.get<double>("accuracy"), hits.sum().item<double>() / 22);
  };
  check(fs::create_supervised_evaluator<fs::Dict>(model));
  check(fs::create_supervised_trainer<fs::Dict>(model, fs::SGD(model.parameters(), 0),
                                                fs::ModelLoss()));
}

TEST(ModelLoss, LabelsThatNobodyShiftedAreRefused) {
  FixedBigram model;
  model.names = {"input_ids"};
  auto evaluator =
      fs::create_supervised_evaluator<fs::Dict>(model, {{"perplexity", fs::Perplexity(-100, -1)}});
  EXPECT_THAT(error_of([&] { evaluator.run(uneven()); }), HasSubstr("repeat the input's tokens"));
}

TEST(ModelLoss, TheTrainerKeepsTheLogitsOnlyIfTheyAreRead) {
  const auto data = uneven();
  FixedBigram model;
  auto trainer = trainer_of(model);
  fs::RunningAverage().attach(trainer, "loss");
  EXPECT_FALSE(trainer.run(data).output.y_pred.defined());
  fs::Perplexity().attach(trainer, "perplexity");
  EXPECT_THAT(trainer.run(data).output.y_pred.sizes(), testing::ElementsAre(3, 6, 5));
  EXPECT_TRUE(trainer_of(model, {.keep_y_pred = true}).run(data).output.y_pred.defined());
}

TEST(ModelLoss, BatchesGoByPosition) {
  const std::vector<fs::Dict> data{uneven().back()};
  const Tensor ids = all_of(data, "input_ids");
  const Tensor labels = all_of(data, "labels");
  const auto check = [&]<class Batch>(const Batch& batch) {
    FixedBigram model;
    trainer_of<Batch>(model).run(std::vector<Batch>{batch});
    EXPECT_TRUE(close(model.table, after_one_large_batch(data)));
  };
  check(torch::data::Example<>(ids, labels));
  check(std::vector{ids, labels});

  Bigram model;
  const auto own = [&](const Tensor& x, const Tensor& y) { return model.loss(x, y); };
  fs::create_supervised_trainer(own, fs::SGD(model.parameters(), 1), fs::ModelLoss())
      .run(fs::testing::Batches{{ids, labels}});
  EXPECT_TRUE(close(model.table, after_one_large_batch(data)));
  const auto named = [&](const auto& x, const auto& y) { return fs::Dict{{"loss", own(x, y)}}; };
  auto evaluator = fs::create_supervised_evaluator(named);
  EXPECT_TRUE(
      close(evaluator.run(fs::testing::Batches{{ids, labels}}).output.loss, own(ids, labels)));
}

TEST(NamedBatches, EachFormOfFunctionGetsWhatItTakes) {
  const Tensor ids = torch::tensor({0, 3, 4}, device());
  const Tensor target = torch::tensor({1, 1, 5}, device());
  const Bigram start;
  F::cross_entropy(start.logits(ids), target).backward();
  const auto check = [&](const auto& loss, const auto& options) {
    FixedBigram model;
    model.names = {"input_ids"};
    trainer_of(model, options, loss)
        .run(std::vector<fs::Dict>{{{"input_ids", ids}, {"target", target}}});
    EXPECT_TRUE(close(model.table, start.table - start.table.grad()));
  };
  const torch::nn::CrossEntropyLoss builtin;
  check(builtin, fs::TrainerOptions<>{.model_transform = [](const Tensor& y) { return y + 1; }});
  check([](const auto& y_pred, const auto& y) { return F::cross_entropy(y_pred, y); },
        fs::TrainerOptions{});
  check([](const fs::Dict& out,
           const Tensor& y) { return F::cross_entropy(out.get<Tensor>("logits"), y); },
        fs::TrainerOptions{.output_transform = [](const fs::Dict& x, const Tensor& /*y*/,
                                                  const Tensor& y_pred, const Tensor& /*loss*/) {
          EXPECT_FALSE(x.contains("target"));
          return y_pred.size(1);
        }});
  check(fs::ModelLoss(),
        fs::TrainerOptions{
            .prepare_batch =
                [](const fs::Dict& batch, torch::Device /*device*/, bool /*non_blocking*/) {
                  return fs::Dict{{"ids", batch.at("input_ids")}, {"labels", batch.at("target")}};
                },
            .model_fn =
                [](auto& model, const fs::Dict& x) {
                  return F::cross_entropy(model->logits(x.get<Tensor>("ids")),
                                          x.get<Tensor>("labels"));
                }});
}

std::vector<fs::Dict> alike(int count) {
  torch::manual_seed(4);
  return {static_cast<size_t>(count), tokens({5, 3})};
}

TEST(DefaultCapture, IsOnForAFixedModelOnly) {
  const auto calls = [](auto model, const fs::TrainerOptions<>& options) {
    trainer_of(model, options).run(alike(20), {.max_epochs = 2});
    return model.calls;
  };
  EXPECT_LE(calls(FixedBigram(), {}), 2);
  EXPECT_EQ(calls(FixedBigram(), {.capture = false}), 40);
  EXPECT_EQ(calls(FixedBigram(), {.model_transform = [](const Tensor& y) { return y; }}), 40);
  EXPECT_EQ(calls(Bigram(), {}), 40);
}

TEST(DefaultCapture, FollowsHooksTheLossAndTheModel) {
  const auto train = [](const fs::TrainerOptions<>& options) {
    FixedBigram model;
    model.names = {"input_ids"};
    torch::nn::CrossEntropyLoss loss;
    auto trainer = trainer_of(model, options, loss);
    int hook_calls = 0;
    trainer.on(fs::events::iteration_completed, [&] {
      const int64_t step = trainer.state().iteration;
      if (step == 2) loss->options.label_smoothing(0.3);
      if (step == 4) model.table.register_hook([&](const Tensor& g) { return g * ++hook_calls; });
      if (step == 7) model.table.remove_hook(0);
      if (step == 9) model.calls = 0;
      if (step == 10) ++model.edits;
    });
    const fs::Dict batch{{"input_ids", torch::tensor({0, 3})}, {"labels", torch::tensor({1, 2})}};
    trainer.run(std::vector(13, batch));
    EXPECT_EQ(hook_calls, 3);
    EXPECT_EQ(model.calls, options.capture.given ? 4 : 1);
    return model.table;
  };
  EXPECT_TRUE(close(train({}), train({.capture = false})));
}

TEST(DefaultCapture, TheOptionStillServesAsABool) {
  fs::TrainerOptions<> options;
  const bool before = options.capture;
  EXPECT_FALSE(before);
  options.capture |= true;
  EXPECT_TRUE(options.capture == true && options.keep_y_pred);
  EXPECT_TRUE((fs::Dict{{"capture", options.capture}}).get<bool>("capture"));
}

}  // namespace
}  // namespace model_loss_test
