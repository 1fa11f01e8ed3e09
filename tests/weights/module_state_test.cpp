#include "firesteel/checkpoint/modules/module_state.h"

#include <torch/csrc/jit/api/module.h>

#include "firesteel/checkpoint/freeze.h"
#include "tests/checkpoint/helpers.h"

namespace {

using fs::testing::close;
using fs::testing::error_of;
using fs::testing::numbers_of;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

torch::nn::Sequential normed_layer(int64_t width = 3) {
  torch::nn::Sequential model(torch::nn::Linear(2, width), torch::nn::BatchNorm1d(width));
  model->to(fs::testing::device());
  return model;
}

struct TiedModule : torch::nn::Module {
  at::Tensor table = register_parameter("table", torch::randn({2}).to(fs::testing::device()));
  at::Tensor head = register_parameter("head", table);
};

TEST(ModuleState, HasPyTorchsNamesAndLoadsInPlace) {
  auto source = normed_layer();
  auto target = normed_layer();
  source->to(torch::kCPU);
  source->forward(torch::randn({4, 2}));
  std::vector<std::string> names;
  for (const auto& [name, value] : fs::state_dict(std::as_const(*source))) names.push_back(name);
  EXPECT_THAT(names, ElementsAre("0.weight", "0.bias", "1.weight", "1.bias", "1.running_mean",
                                 "1.running_var", "1.num_batches_tracked"));
  const at::Tensor held = target->parameters()[0];
  EXPECT_TRUE(fs::load_state_dict(target, fs::state_dict(source)).ok());
  EXPECT_TRUE(numbers_of(target).equal(numbers_of(source)));
  EXPECT_TRUE(close(held, source->parameters()[0]));
  EXPECT_TRUE(held.requires_grad() && held.is_leaf());
  EXPECT_EQ(held.device(), fs::testing::device());
}

TEST(ModuleState, ASkippedPartKeepsItsValuesAndTheRestIsStillStrict) {
  const auto headed = [](int64_t classes) {
    return torch::nn::Sequential(
        {{"fc1", torch::nn::Linear(2, 3)}, {"fc", torch::nn::Linear(3, classes)}});
  };
  const auto source = headed(5);
  const auto target = headed(2);
  const at::Tensor head = numbers_of(target->ptr(1));
  fs::Dict state = fs::state_dict(source);
  EXPECT_TRUE(fs::load_state_dict(target, state, {.skip = {"fc"}}).ok());
  EXPECT_TRUE(numbers_of(target->ptr(0)).equal(numbers_of(source->ptr(0))));
  EXPECT_TRUE(numbers_of(target->ptr(1)).equal(head));
  EXPECT_THAT(error_of([&] { fs::load_state_dict(target, state, {.skip = {"head"}}); }),
              HasSubstr("to skip, got 'head'"));
  state.erase("fc1.bias");
  EXPECT_THAT(error_of([&] { fs::load_state_dict(target, state, {.skip = {"fc"}}); }),
              HasSubstr("missing 'fc1.bias'"));
}

TEST(ModuleState, AFrozenPartStopsChangingEvenInMidTraining) {
  auto model = normed_layer();
  torch::optim::AdamW optimizer(model->parameters(), 0.1);
  const auto changes_in_a_step = [&] {
    const at::Tensor before = numbers_of(model->ptr(1));
    optimizer.zero_grad(/*set_to_none=*/false);
    model->forward(torch::randn({4, 2}, fs::testing::device())).sin().sum().backward();
    optimizer.step();
    return !numbers_of(model->ptr(1)).equal(before);
  };
  EXPECT_TRUE(changes_in_a_step());
  fs::freeze(model->ptr(1));
  EXPECT_FALSE(changes_in_a_step());
  fs::unfreeze(model->ptr(1));
  EXPECT_TRUE(changes_in_a_step());
  EXPECT_TRUE(model->ptr(1)->is_training() && model->parameters().back().requires_grad());
}

TEST(ModuleState, AFailedLoadChangesNothingAndALooseOneLoadsTheRest) {
  auto model = normed_layer();
  const auto before = numbers_of(model);
  fs::Dict state = fs::state_dict(normed_layer());
  state.erase("0.bias");
  state["extra"] = torch::ones({1});
  state["1.weight"] = torch::ones({4});
  state["1.num_batches_tracked"] = torch::tensor(0.5);
  EXPECT_THAT(error_of([&] { fs::load_state_dict(model, state); }),
              AllOf(HasSubstr("missing '0.bias'; unexpected 'extra'"),
                    HasSubstr("'1.weight' (expected Float [3], got Float [4])")));
  EXPECT_TRUE(numbers_of(model).equal(before));

  const fs::LoadReport report = fs::load_state_dict(model, state, {.strict = false});
  EXPECT_THAT(report.missing, ElementsAre("0.bias"));
  EXPECT_THAT(report.unexpected, ElementsAre("extra"));
  ASSERT_EQ(report.misshapen.size(), 2U);
  EXPECT_EQ(report.misshapen[1].name, "1.num_batches_tracked");
  EXPECT_TRUE(close(model->parameters()[0], state.get<at::Tensor>("0.weight")));
}

TEST(ModuleState, RenamesAndConverts) {
  torch::nn::Linear model(1, 1);
  model->to(fs::testing::device());
  const fs::Dict state{{"net.weight", torch::full({1, 1}, 2, torch::kBFloat16)},
                       {"net.bias", torch::full({1}, 3, torch::kDouble)},
                       {"head.bias", torch::ones({9})}};
  const auto rename = [](const std::string& key) {
    return key.starts_with("net.") ? key.substr(4) : "";
  };
  fs::load_state_dict(model, state, {.rename = rename});
  EXPECT_TRUE(close(numbers_of(model), torch::tensor({2, 3}, torch::kDouble)));
  EXPECT_THAT(error_of([&] {
                fs::load_state_dict(model, state, {.rename = [](auto&) { return "bias"; }});
              }),
              HasSubstr("'bias' for two entries"));
}

TEST(ModuleState, TiedWeightsStayTied) {
  TiedModule model;
  EXPECT_TRUE(fs::load_state_dict(model, {{"table", torch::ones({2})}}).ok());
  EXPECT_TRUE(model.head.is_same(model.table));
  EXPECT_TRUE(
      fs::load_state_dict(model, {{"table", torch::ones({2})}, {"head", torch::ones({2})}}).ok());
  const fs::Dict untied{{"table", torch::zeros({2})}, {"head", torch::ones({2})}};
  EXPECT_THAT(error_of([&] { fs::load_state_dict(model, untied); }), HasSubstr("are tied"));
  EXPECT_TRUE(close(model.head, torch::ones({2})));
}

TEST(ModuleState, LoadsItsOwnTensorsSwappedAndFillsExpandedOnes) {
  torch::nn::Module model;
  const auto a = model.register_buffer("a", torch::zeros({2}));
  const auto b = model.register_buffer("b", torch::ones({1}).expand({2}));
  fs::load_state_dict(model, {{"a", b}, {"b", a}});
  EXPECT_TRUE(close(torch::cat({a, b}), torch::tensor({1.0, 1.0, 0.0, 0.0})));
}

TEST(ModuleState, WorksOnAScriptModule) {
  torch::jit::Module script("script");
  script.register_parameter("weight", torch::zeros({2}), /*is_buffer=*/false);
  script.register_buffer("mean", torch::zeros({1}));
  fs::load_state_dict(script, {{"mean", torch::ones({1})}, {"weight", torch::full({2}, 2.0)}});
  EXPECT_TRUE(close(numbers_of(script), torch::tensor({2, 2, 1}, torch::kDouble)));
}

}  // namespace
