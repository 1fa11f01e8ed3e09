#include "firesteel/train/predictor.h"

#include <torch/jit.h>

#include "firesteel/backends/cpu/memory.h"
#include "tests/capture/dump.h"
#include "tests/capture/inference.h"

namespace firesteel::testing {
namespace {

using ::testing::HasSubstr;

TEST(Predictor, RecordsEachShapeOnceAndAlwaysGivesTheSameBits) {
  const auto model = make_policy();
  const Predictor predict(model, {.capture = true});
  const std::vector<at::Tensor> batches{torch::randn({1, 6}), torch::randn({6, 5}).t(),
                                        torch::randn({3, 12}).slice(1, 3, 9)};
  std::vector<at::Tensor> firsts;
  for (int round = 0; round < 3; ++round) {
    for (size_t i = 0; i < batches.size(); ++i) {
      const at::Tensor result = predict(batches[i]);
      if (round == 0) firsts.push_back(result);
      EXPECT_TRUE(close(result, model->expected(batches[i]), 1e-4, 1e-5));
      EXPECT_TRUE(close(result, firsts[i], 0, 0));
      EXPECT_FALSE(result.requires_grad());
      EXPECT_EQ(result.device().type(), device().type());
    }
  }
  EXPECT_EQ(model->calls, calls_to_record(3));
}

TEST(Predictor, SeesWeightsThatAreChangedLoadedMovedOrReplaced) {
  const auto model = make_policy();
  const Predictor predict(model, {.capture = true});
  const auto expect_right = [&](int recordings) {
    const at::Tensor x = torch::randn({4, 6});
    EXPECT_TRUE(close(predict(x), model->expected(x), 1e-4, 1e-5));
    EXPECT_EQ(model->calls, calls_to_record(recordings));
  };
  expect_right(1);
  model->last->weight.detach().mul_(2);
  model->norm->running_var.mul_(2);
  expect_right(1);
  load_state_dict(model, state_dict(*make_policy(1)));
  expect_right(1);
  model->first->weight.set_data(torch::randn({8, 6}).to(device()));
  expect_right(2);
  model->last = model->replace_module("last", torch::nn::Linear(8, 2));
  model->to(device());
  model->eval();
  expect_right(3);
}

TEST(Predictor, TakesALambdaWithSeveralInputsAndOutputsOverTiedWeights) {
  const at::Tensor table = torch::randn({7, 4}).to(device()).requires_grad_();
  int calls = 0;
  const auto tied = [&](const at::Tensor& ids, const Dict& more, double scale) {
    ++calls;
    const at::Tensor hidden = torch::embedding(table, ids) + more.get<at::Tensor>("shift");
    return std::tuple(hidden.mm(table.t()) * scale, table, Dict{{"ids", ids}, {"scale", scale}});
  };
  const Predictor predict(tied, {.capture = true});
  for (const double scale : {1., 2., 1., 2.}) {
    const at::Tensor ids = torch::randint(7, {3}).to(device());
    const at::Tensor shift = torch::randn({4}).to(device());
    const auto [logits, weight, named] = predict(ids, Dict{{"shift", shift}}, scale);
    const at::Tensor rows = table.detach().index_select(0, ids) + shift;
    EXPECT_TRUE(close(logits, rows.mm(table.detach().t()) * scale, 1e-4, 1e-5));
    EXPECT_TRUE(close(weight, table.detach()));
    EXPECT_FALSE(weight.requires_grad());
    EXPECT_TRUE(close(named.get<at::Tensor>("ids"), ids));
    EXPECT_EQ(named.get<double>("scale"), scale);
    table.detach().add_(1);
  }
  EXPECT_EQ(calls, calls_to_record(2));
}

TEST(Predictor, TellsOneTensorGivenTwiceFromTwo) {
  const Predictor predict([](const at::Tensor& a, const at::Tensor& b) { return a - 2 * b; },
                          {.capture = true});
  const at::Tensor one = torch::ones({2}).to(device());
  EXPECT_TRUE(close(predict(one, one), -one));
  EXPECT_TRUE(close(predict(one * 5, one), one * 3));
}

TEST(Predictor, DrawsWhatTheFunctionWould) {
  const auto model = make_policy();
  model->dropout->train();
  const auto sample = [&](const at::Tensor& x) {
    const at::Tensor mean = model->forward(x);
    return mean + torch::randn_like(mean);
  };
  const Predictor predict(sample, {.check_mode = false, .capture = true});
  const at::Tensor x = torch::randn({4, 6}).to(device());
  torch::manual_seed(1);
  const std::vector<at::Tensor> drawn{predict(x), predict(x), predict(x)};
  EXPECT_EQ(model->calls, calls_to_record(1));
  torch::manual_seed(1);
  for (const at::Tensor& result : drawn) EXPECT_TRUE(close(result, sample(x).detach(), 1e-4, 1e-5));
}

TEST(Predictor, ChangesAStateOnceInEachCall) {
  const at::Tensor total = torch::zeros({}).to(device());
  const auto add = [&](const at::Tensor& x) { return total.add_(x) * 2; };
  const at::Tensor one = torch::ones({}).to(device());
  EXPECT_THAT(error_of([&] { Predictor{add}(one); }), HasSubstr("changes a tensor of shape []"));
  const Predictor predict(add, {.check_mode = false, .capture = true});
  for (int call = 1; call <= 20; ++call) EXPECT_EQ(predict(one).item<int>(), 2 * call);
}

TEST(Predictor, RefusesTrainingModeAndLeavesItAsItIs) {
  const auto model = make_policy();
  const at::Tensor x = torch::randn({4, 6}).to(device());
  const at::Tensor mean = model->norm->running_mean.clone();
  const auto hidden = [&](const at::Tensor& input) { return model->forward(input); };
  for (const bool capture : {false, true}) {
    const Predictor predict(model, {.capture = capture});
    const Predictor named(hidden, {.modules = {model}, .capture = capture});
    const Predictor unnamed(hidden, {.capture = capture});
    predict(x);
    model->train();
    EXPECT_THAT(error_of([&] { predict(x); }), HasSubstr("call model->eval() first"));
    EXPECT_THAT(error_of([&] { named(x); }), HasSubstr("call model->eval() first"));
    for (int call = 0; call < 3; ++call)
      EXPECT_THAT(error_of([&] { unnamed(x); }), HasSubstr("updates the running statistics"));
    EXPECT_TRUE(model->is_training());
    model->eval();
    model->dropout->train();
    EXPECT_THAT(error_of([&] { predict(x); }), HasSubstr("draws random masks in dropout"));
    model->eval();
    EXPECT_TRUE(close(model->norm->running_mean, mean, 0, 0));
    EXPECT_TRUE(close(unnamed(x), model->expected(x), 1e-4, 1e-5));
  }
  EXPECT_THAT(error_of([&] { Predictor(model, {.threads = 0}); }), HasSubstr("at least 1, got 0"));
}

TEST(Predictor, RunsUncapturedWithOneWarning) {
  using Function = std::function<at::Tensor(const at::Tensor&)>;
  const std::vector<std::pair<Function, const char*>> cases{
      {[](const at::Tensor& x) { return x * x.sum().item<float>(); }, "reads a tensor's value"},
      {[](const at::Tensor& x) { return x.mul_(2) + 1; }, "changes its batch in place"},
      {[](const at::Tensor& x) {
         torch::manual_seed(7);
         return x + torch::rand_like(x);
       },
       "seeds the random generator"}};
  for (const auto& [function, reason] : cases) {
    const Predictor predict(function, {.capture = true});
    const std::string warnings = warnings_of([&, &function = function] {
      for (int call = 0; call < 4; ++call) {
        const at::Tensor x = torch::full({3}, call + 1.).to(device());
        const at::Tensor copy = x.clone();
        const at::Tensor result = predict(x);
        EXPECT_TRUE(close(result, function(copy)));
        EXPECT_TRUE(close(x, copy));
      }
    });
    EXPECT_THAT(warnings, HasSubstr("capture: the predictor runs uncaptured, because it"));
    EXPECT_THAT(warnings, HasSubstr(reason));
    EXPECT_EQ(warnings.find("capture:"), warnings.rfind("capture:"));
  }
}

TEST(Predictor, FindsANumberThatHasChanged) {
  double scale = 2;
  const Predictor predict([&](const at::Tensor& x) { return x * scale; }, {.capture = true});
  const at::Tensor one = torch::ones({1}).to(device());
  Predictor{predict}(one);  // A copy shares its recordings.
  scale = 3;
  EXPECT_THAT(error_of([&] {
                for (int call = 0; call < 16; ++call) predict(one);
              }),
              HasSubstr("expected the predictor to do the same each time"));
  EXPECT_TRUE(close(predict(one), one * 3));
}

TEST(Predictor, RecordsManyShapesOnceTheyComeOftenAndWarnsIfTheyNeverDo) {
  int calls = 0;
  const auto scaled = [&](const at::Tensor& x, int factor) {
    ++calls;
    return x * factor;
  };
  const Predictor predict(scaled, {.capture = true});
  const auto call_with = [&](int factors, int times) {
    for (int call = 0; call < times; ++call)
      ASSERT_EQ(predict(torch::ones({}), call % factors).item<int>(), call % factors);
  };
  EXPECT_EQ(warnings_of([&] { call_with(20, 1200); }), "");
  calls = 0;
  call_with(20, 20);
  EXPECT_EQ(calls, 0);
  EXPECT_THAT(warnings_of([&] { call_with(2500, 2500); }), HasSubstr("found no recording"));
}

TEST(Predictor, TakesAFunctionThatDerivesByItsInput) {
  int calls = 0;
  const auto slope = [&](const at::Tensor& x) {
    ++calls;
    const torch::AutoGradMode with_gradients(true);
    return torch::autograd::grad({x.pow(3).sum()}, {x})[0];
  };
  const Predictor predict(slope, {.capture = true});
  for (int call = 0; call < 2; ++call) {
    const at::Tensor x = torch::randn({3}).to(device()).requires_grad_();
    EXPECT_TRUE(close(predict(x), 3 * x.detach().square(), 1e-4, 1e-5));
  }
  EXPECT_EQ(calls, calls_to_record(1));
}

TEST(Predictor, FollowsAutocastAndInferenceMode) {
  const auto model = make_policy();
  const at::Tensor x = torch::randn({4, 6});
  const Predictor in_bf16(model, {.amp_mode = AmpMode::bf16, .capture = true});
  const Predictor predict(model, {.capture = true});
  for (int round = 0; round < 2; ++round) {
    model->last->weight.detach().neg_();
    const at::Tensor coarse = model->expected(x).to(at::kBFloat16);
    EXPECT_TRUE(close(in_bf16(x), coarse, 0.03, 0.03));
    EXPECT_TRUE(close(predict(x), model->expected(x), 1e-4, 1e-5));
    {
      const Autocast autocast(device(), AmpMode::bf16);
      EXPECT_TRUE(close(predict(x), coarse, 0.03, 0.03));
    }
    const c10::InferenceMode inference;
    EXPECT_TRUE(close(predict(x * 1), model->expected(x), 1e-4, 1e-5));
  }
  EXPECT_EQ(model->calls, calls_to_record(4));
}

TEST(Predictor, CapturesAnExportedModelByDefault) {
  const auto twin = make_policy();
  ExportedModule model = exported_twin(twin);
  model->eval();
  const GraphDump dump;
  const Predictor predict(model);
  for (int call = 0; call < 2; ++call) {
    const at::Tensor x = torch::randn({5, 6});
    EXPECT_TRUE(close(predict(x), twin->expected(x), 1e-4, 1e-5));
    const Dict outputs = predict(Dict{{"input", x}});
    EXPECT_TRUE(close(outputs.begin()->second.as<at::Tensor>(), twin->expected(x), 1e-4, 1e-5));
    Predictor(model, {.capture = false})(x);
  }
  EXPECT_EQ(dump.after().size(), 2);
}

TEST(Predictor, TakesTorchScript) {
  torch::jit::Module model("Model");
  model.register_parameter("weight", torch::full({2}, 3.).to(device()), /*is_buffer=*/false);
  model.define("def forward(self, x, y):\n  return x * self.weight + y\n");
  const Predictor predict(model, {.capture = true});
  for (int call = 0; call < 20; ++call)
    EXPECT_TRUE(close(predict(torch::full({2}, 1. * call), torch::ones({2})),
                      torch::full({2}, 3. * call + 1)));
}

TEST(Predictor, PutsChannelsLast) {
  torch::nn::Conv2d model(3, 4, 3);
  const at::Tensor x = torch::randn({2, 3, 5, 5});
  const at::Tensor expected = model(x).detach();
  model->to(device());
  model->eval();
  const at::Tensor result = Predictor(model, {.capture = true, .channels_last = true})(x);
  EXPECT_TRUE(close(result, expected, 1e-3, 1e-3));
  EXPECT_EQ(model->weight.is_contiguous(at::MemoryFormat::ChannelsLast), !device().is_xla());
}

TEST(Predictor, KeepsMemoryWhileItLivesUnlessItIsNotTuned) {
  const auto allocate = [](const at::Tensor& x) {
    torch::empty({1 << 20}, torch::kByte);
    return x;
  };
  {
    const Predictor tuned(allocate);
    Predictor(allocate, {.tune_cpu = false})(torch::ones({1}));
    EXPECT_EQ(kept_cpu_memory(), 0);
    tuned(torch::ones({1}));
    EXPECT_GE(kept_cpu_memory(), 1 << 20);
  }
  EXPECT_EQ(kept_cpu_memory(), 0);
}

}  // namespace
}  // namespace firesteel::testing
