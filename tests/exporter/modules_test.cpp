// What export_model takes as a model, what it leaves of it, and how it names things.

#include <firesteel/checkpoint/file/checkpoint_file.h>
#include <firesteel/data/utilities.h>
#include <firesteel/devices/device.h>
#include <firesteel/exporter/export_model.h>
#include <firesteel/train/activation_checkpoint.h>
#include <firesteel/train/trainer.h>
#include <torch/torch.h>

#include <fstream>

#include "tests/support/support.h"

namespace {

namespace nn = torch::nn;
using fs::testing::close;
using fs::testing::error_of;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using torch::Tensor;

Tensor random_rows(int64_t count) { return torch::randn({count, 4}).to(fs::testing::device()); }

std::vector<std::string> names_of(const std::vector<fs::ExportedTensor>& ports) {
  std::vector<std::string> names;
  names.reserve(ports.size());
  for (const fs::ExportedTensor& port : ports) names.push_back(port.name);
  return names;
}

// Its forward pass is whatever a test makes it.
struct Custom : nn::Module {
  explicit Custom(std::function<Tensor(Custom&, const Tensor&)> body) : body(std::move(body)) {
    to(fs::testing::device());
  }
  Tensor forward(const Tensor& x) { return body(*this, x); }

  std::function<Tensor(Custom&, const Tensor&)> body;
  nn::Linear fc = register_module("fc", nn::Linear(4, 4));
  nn::BatchNorm1d norm = register_module("norm", nn::BatchNorm1d(4));
  nn::Dropout first = register_module("first", nn::Dropout(0.5));
  nn::Dropout second = register_module("second", nn::Dropout(0.5));
  Tensor count = register_buffer("count", torch::zeros({}));
};

Tensor all_layers(Custom& model, const Tensor& x) { return model.first(model.norm(model.fc(x))); }

class ExportModules : public ::testing::Test {
 protected:
  fs::ExportedModule load(bool training = false) const {
    fs::ExportedModule loaded = fs::load_exported(path);
    loaded->to(fs::testing::device());
    loaded->train(training);
    return loaded;
  }

  std::string refusal_of(Custom model, const char* name = "model.pt2") const {
    return error_of([&] { fs::export_model(folder / name, model, {random_rows(3)}); });
  }

  fs::testing::TemporaryFolder folder;
  std::filesystem::path path = folder / "model.pt2";
};

TEST_F(ExportModules, WritesLibTorchsOperatorsFromInsideATunedStep) {
  if (!fs::testing::device().is_cpu()) GTEST_SKIP() << "only the CPU's steps are tuned";
  nn::GRU cells(4, 4);
  const auto last = [&](const Tensor& x) { return std::get<1>(cells(x.unsqueeze(0)))[0]; };
  const Tensor rows = random_rows(3);
  const auto loss = [&](const Tensor& out, const Tensor& /*y*/) {
    fs::export_model(path, last, {rows}, {.dynamic_batch = false, .module = cells});
    return out.sum();
  };
  fs::create_supervised_trainer(last, torch::optim::SGD(cells->parameters(), 0), loss)
      .step({rows, rows});
  EXPECT_TRUE(close(load()->forward(rows), last(rows), 1e-5, 1e-6));
}

TEST_F(ExportModules, LeavesTheModelAndTheGeneratorsAsTheyWere) {
  Custom model([](Custom& self, const Tensor& x) {
    self.count += 1;
    return all_layers(self, x.mul_(2));
  });
  model.second->eval();
  const Tensor example = random_rows(1);
  const Tensor pending = model.forward(random_rows(5)).sum();
  std::vector<Tensor> tensors = model.buffers();
  tensors.push_back(example);
  std::vector<Tensor> before;
  before.reserve(tensors.size());
  for (const Tensor& tensor : tensors) before.push_back(tensor.clone());

  torch::manual_seed(3);
  for (const char* name : {"model.pt2", "new/model.ONNX"})
    fs::export_model(folder / name, model, {example});
  const Tensor drawn = torch::rand(3);
  torch::manual_seed(3);
  EXPECT_TRUE(close(drawn, torch::rand(3)));
  for (size_t i = 0; i < tensors.size(); ++i) EXPECT_TRUE(close(tensors[i], before[i], 0, 0));
  EXPECT_TRUE(model.is_training() && model.first->is_training() && !model.second->is_training());
  EXPECT_FALSE(model.fc->weight.grad().defined());
  EXPECT_NO_THROW(pending.backward());
}

TEST_F(ExportModules, HoldsBothSidesOfAnIfOnTheMode) {
  Custom model([](Custom& self, const Tensor& x) {
    return self.is_training() ? self.fc(x) + 5 : self.fc(x);
  });
  const c10::InferenceMode inference;
  fs::export_model(path, model, {random_rows(2)});
  const c10::InferenceMode usual(false);
  const Tensor x = random_rows(7);
  EXPECT_TRUE(close(load(true)->forward(x), model.fc(x) + 5));
  EXPECT_TRUE(close(load(false)->forward(x), model.fc(x)));
}

TEST_F(ExportModules, KnowsWhichLayerEachDropoutIs) {
  Custom model([](Custom& self, const Tensor& x) {
    return torch::stack({self.second(x), self.first(x), x});
  });
  fs::export_model(path, model, {random_rows(2)});
  fs::ExportedModule loaded = load(true);
  loaded->named_modules()["first"]->eval();
  const Tensor x = random_rows(50);
  const Tensor y = loaded->forward(x);
  EXPECT_FALSE(close(y[0], x));
  EXPECT_TRUE(close(y[1], x));
  EXPECT_TRUE(close(y[2], x));
}

// The second epoch goes on from a checkpoint, and with capture, which rounds otherwise.
TEST_F(ExportModules, TrainsFromItsFileAsTheModuleDoes) {
  Custom model(all_layers);
  model.fc->bias.set_requires_grad(false);
  fs::export_model(path, model, {random_rows(3)});
  std::vector<std::pair<Tensor, Tensor>> batches;
  for (const int64_t count : {6, 6, 6, 6, 6, 3})
    batches.emplace_back(random_rows(count), random_rows(count));
  const auto train = [&](auto& trained, bool capture = false) {
    torch::optim::SGD optimizer(trained.parameters(), 0.1);
    auto trainer = fs::create_supervised_trainer<std::pair<Tensor, Tensor>>(
        trained, optimizer, nn::MSELoss(), {.capture = capture});
    fs::manual_seed(5);
    trainer.run(batches);
  };
  fs::ExportedModule first = load(true);
  train(model);
  train(*first);
  EXPECT_TRUE(close(first->named_parameters()["fc.weight"], model.fc->weight, 1e-7, 1e-7));
  fs::save_checkpoint(folder / "state.safetensors", fs::state_dict(*first));
  fs::ExportedModule second = load(true);
  fs::load_state_dict(*second, fs::load_checkpoint(folder / "state.safetensors"));
  train(model);
  train(*second, /*capture=*/true);

  fs::export_model(folder / "model.onnx", second);
  fs::export_model(path, second);
  const fs::Dict state = fs::state_dict(*load());
  EXPECT_EQ(state.get<int64_t>("norm.num_batches_tracked"), 12);
  for (const auto& [name, value] : fs::state_dict(model))
    EXPECT_TRUE(close(state.get<Tensor>(name), value.as<Tensor>(), 1e-4, 1e-4)) << name;
}

TEST_F(ExportModules, KeepsWhereGradientsFlow) {
  Custom model([](Custom& self, const Tensor& x) {
    Tensor scale;
    {
      const torch::NoGradGuard no_grad;
      scale = self.fc(x).abs();
    }
    const Tensor inner =
        fs::checkpoint_activations([&](const Tensor& one) { return self.fc(one).tanh(); }, x);
    return inner * scale + self.fc->bias.data() * self.fc->bias;
  });
  fs::export_model(path, model, {random_rows(2)});
  fs::ExportedModule loaded = load(true);
  const Tensor x = random_rows(6);
  model.forward(x).sum().backward();
  loaded->forward(x).sum().backward();
  for (const char* name : {"fc.weight", "fc.bias"})
    EXPECT_TRUE(
        close(loaded->named_parameters()[name].grad(), model.named_parameters()[name].grad()));
}

TEST_F(ExportModules, HoldsAGradientThatTheModelTakes) {
  Custom model([](Custom& self, const Tensor& x) {
    const Tensor position = x.clone().requires_grad_();
    return torch::autograd::grad({self.fc(position).tanh().sum()}, {position}, {}, true, true)[0];
  });
  fs::export_model(folder / "forces.onnx", model, {random_rows(2)});
  fs::export_model(path, model, {random_rows(2)});
  const Tensor x = random_rows(9);
  EXPECT_TRUE(close(load()->forward(x), model.forward(x)));
}

struct Reverse : torch::autograd::Function<Reverse> {
  static Tensor forward(torch::autograd::AutogradContext* /*context*/, const Tensor& x) {
    return x.clone();
  }
  static std::vector<Tensor> backward(torch::autograd::AutogradContext* /*context*/,
                                      const std::vector<Tensor>& given) {
    return {-given[0]};
  }
};

TEST_F(ExportModules, RefusesWhatAFileWouldLose) {
  const Custom reversing([](Custom& self, const Tensor& x) { return Reverse::apply(self.fc(x)); });
  EXPECT_THAT(refusal_of(reversing), AllOf(HasSubstr("autograd::Function"), HasSubstr("Reverse")));
  EXPECT_EQ(refusal_of(reversing, "model.onnx"), "(nothing was thrown)");

  const Custom hooking([](Custom& self, const Tensor& x) {
    const Tensor y = self.fc(x);
    y.register_hook([](const Tensor& gradient) { return -gradient; });
    return y * 2;
  });
  EXPECT_THAT(refusal_of(hooking), HasSubstr("a hook"));

  const Custom scaled(
      [](Custom& self, const Tensor& x) { return x * self.fc->bias[0].item<float>(); });
  EXPECT_THAT(refusal_of(scaled), HasSubstr("aten.item"));
  EXPECT_EQ(refusal_of(scaled, "model.onnx"), "(nothing was thrown)");

  const Custom counting([](Custom& self, const Tensor& x) { return x * self.count.add_(1); });
  EXPECT_THAT(refusal_of(counting, "model.onnx"), HasSubstr("'count'"));
  const Custom remembering(
      [](Custom& self, const Tensor& x) { return x + (self.count = self.count + x.sum()); });
  EXPECT_THAT(refusal_of(remembering), HasSubstr("in two calls"));
  const Custom replacing([](Custom& self, const Tensor& x) {
    self.count.set_data(self.count + x.detach().sum());
    return x * self.count;
  });
  EXPECT_THAT(refusal_of(replacing), HasSubstr("set_data"));
  EXPECT_EQ(replacing.count.item<float>(), 0);

  Custom averaging(all_layers);
  averaging.norm->options.momentum(std::nullopt);
  EXPECT_THAT(refusal_of(averaging),
              AllOf(HasSubstr("in training mode"), HasSubstr(".training = false")));
  EXPECT_NO_THROW(fs::export_model(path, averaging, {random_rows(2)}, {.training = false}));
}

TEST_F(ExportModules, SwitchesTheModuleOfAFunctionOrRefuses) {
  const auto model = std::make_shared<Custom>(all_layers);
  const auto function = [&](const auto& x) { return model->forward(x).softmax(1); };
  EXPECT_THAT(error_of([&] { fs::export_model(path, function, {random_rows(2)}); }),
              AllOf(HasSubstr("aten.batch_norm"), HasSubstr(".module")));
  const Tensor x = random_rows(5);
  fs::export_model(path, function, x, {.module = model});
  EXPECT_TRUE(load()->named_parameters().contains("fc.weight"));
  model->eval();
  EXPECT_TRUE(close(load()->forward(x), function(x)));
  fs::export_model(path, function, std::vector{x});
  EXPECT_EQ(load()->parameters().size(), 4);
  EXPECT_TRUE(close(load()->forward(x), function(x)));
}

TEST_F(ExportModules, NamesInputsAndOutputs) {
  const auto by_name = [](const fs::Dict& batch) {
    const Tensor sum = batch.get<Tensor>("a") * batch.get<double>("scale") + batch.get<Tensor>("b");
    return std::map<std::string, Tensor>{{"sum", sum}, {"twice", 2 * batch.get<Tensor>("b")}};
  };
  const fs::Dict examples{{"a", random_rows(2)}, {"scale", 3.0}, {"b", random_rows(2)}};
  fs::export_model(path, by_name, examples);
  EXPECT_THAT(names_of(load()->inputs()), ElementsAre("a", "b"));
  const Tensor x = random_rows(5);
  EXPECT_TRUE(close(load()->forward(fs::Dict{{"b", x}, {"a", -x}}).get<Tensor>("sum"), -2 * x));
  fs::export_model(path, by_name, examples, {.outputs = {"twice"}});
  EXPECT_THAT(names_of(load()->inputs()), ElementsAre("b"));

  // The second input has another first size, so it is no batch.
  const auto pair = [](const Tensor& a, const Tensor& b) {
    return std::pair(a.matmul(b), std::optional<Tensor>());
  };
  fs::export_model(path, pair, {random_rows(2), random_rows(4)},
                   {.input_names = {"rows", "matrix"}});
  const std::vector<fs::ExportedTensor> inputs = load()->inputs();
  EXPECT_THAT(names_of(inputs), ElementsAre("rows", "matrix"));
  EXPECT_TRUE(!inputs[0].sizes[0].is_fixed() && inputs[1].sizes[0].is_fixed());
}

TEST_F(ExportModules, FindsTheBatchInARecurrentState) {
  nn::GRU gru(nn::GRUOptions(4, 3).batch_first(true));
  gru->to(fs::testing::device());
  const auto state = [](int64_t batch) {
    return torch::randn({1, batch, 3}).to(fs::testing::device());
  };
  for (const int64_t batch : {1, 3}) {
    fs::export_model(path, gru, {random_rows(batch).unsqueeze(1), state(batch)});
    const Tensor x = random_rows(6).unsqueeze(1);
    const Tensor before = state(6);
    EXPECT_TRUE(close(load()->forward(x, before), std::get<0>(gru(x, before))));
  }
}

TEST_F(ExportModules, SaysWhatIsWrongWithTheCallAndKeepsTheOldFile) {
  std::ofstream(path) << "old";
  Custom model(all_layers);
  const Tensor x = random_rows(2);
  const auto with = [&](const fs::ExportOptions& options) {
    return error_of([&] { fs::export_model(path, model, {x}, options); });
  };
  EXPECT_THAT(
      refusal_of(model, "model.pt"),
      HasSubstr("export_model: expected a path that ends in .onnx or .pt2, got 'model.pt'"));
  EXPECT_THAT(with({.input_names = {"a", "b"}}), HasSubstr("expected 1 of .input_names"));
  EXPECT_THAT(with({.outputs = {"logits"}}), HasSubstr("one of 'output', got 'logits'"));
  EXPECT_THAT(with({.axes = {{"x", {"batch"}}}}), HasSubstr("one of 'input', got 'x'"));
  EXPECT_THAT(with({.axes = {{"input", {"a", "b", "c"}}}}), HasSubstr("at most 2 axes"));
  EXPECT_THAT(with({.axes = {{"input", {"a", "a"}}}}), HasSubstr("one size"));
  EXPECT_THAT(with({.limits = {{"length", {}}}}), HasSubstr("one of 'batch'"));
  EXPECT_THAT(with({.limits = {{"batch", {.min = 3}}}}), HasSubstr("within .limits"));
  EXPECT_THAT(error_of([&] { fs::export_model(path, model, {Tensor()}); }), HasSubstr("undefined"));
  EXPECT_THAT(error_of([&] { fs::export_model(path, model, std::vector{x, x}); }),
              HasSubstr("does not take 2 tensors"));
  EXPECT_THAT(error_of([&] { fs::export_model(path, model, {x.t()}); }),
              HasSubstr("with the examples, the model throws in aten."));
  EXPECT_EQ(std::filesystem::file_size(path), 3);
}

}  // namespace
