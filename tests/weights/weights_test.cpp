#include "firesteel/checkpoint/modules/weights.h"

#include <fstream>

#include "firesteel/checkpoint/modules/module_state.h"
#include "tests/support/memory_cap.h"
#include "tests/support/support.h"

namespace {

using fs::testing::close;
using fs::testing::error_of;
using fs::testing::TemporaryFolder;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

torch::nn::Sequential small_model() {
  torch::nn::Sequential model(torch::nn::Linear(2, 3), torch::nn::BatchNorm1d(3), torch::nn::ReLU(),
                              torch::nn::Linear(torch::nn::LinearOptions(3, 1).bias(false)));
  model->forward(torch::randn({4, 2}));
  model->to(fs::testing::device());
  return model;
}

void expect_same(const fs::Dict& got, const fs::Dict& expected) {
  EXPECT_EQ(got.size(), expected.size());
  for (const auto& [name, tensor] : expected) {
    EXPECT_TRUE(close(got.get<at::Tensor>(name), tensor.as<at::Tensor>(), 0, 0)) << name;
  }
}

fs::Dict prefixed(const std::string& prefix, const fs::Dict& state) {
  fs::Dict result;
  for (const auto& [name, tensor] : state) result[prefix + name] = tensor;
  return result;
}

TEST(LibTorchFiles, AModuleGivesItsWeights) {
  const TemporaryFolder folder;
  auto source = small_model();
  const auto target = small_model();
  source->to(torch::kCPU);
  torch::save(source, folder / "model.pt");
  fs::load_state_dict(target, fs::load_weights(folder / "model.pt"));
  expect_same(fs::state_dict(target), fs::state_dict(source));
}

TEST(LibTorchFiles, TensorsArchivesAndPickles) {
  const TemporaryFolder folder;
  const auto a = torch::randn({2, 3}).t();
  const auto b = torch::arange(4).to(torch::kUInt16);
  torch::save(a, folder / "tensor.pt");
  expect_same(fs::load_weights(folder / "tensor.pt"), {{"0", a}});
  torch::save(std::vector{a, a + 1}, folder / "vector.pt");
  expect_same(fs::load_weights(folder / "vector.pt"), {{"0", a}, {"1", a + 1}});

  const auto pickled = [&](const c10::IValue& value) {
    const std::vector<char> bytes = torch::pickle_save(value);
    std::ofstream(folder / "pickle.pt").write(bytes.data(), std::ssize(bytes));
    return fs::load_weights(folder / "pickle.pt");
  };
  c10::Dict<std::string, at::Tensor> named;
  named.insert("a", a);
  named.insert("b", b);
  EXPECT_TRUE(pickled(named).get<at::Tensor>("b").equal(b));
  expect_same(pickled(std::vector{a, a + 1}), {{"0", a}, {"1", a + 1}});
  EXPECT_TRUE(close(pickled(a.to_sparse()).get<at::Tensor>("0").to_dense(), a));
  EXPECT_TRUE(close(pickled(a.to_sparse_csr()).get<at::Tensor>("0").to_dense(), a));
  const auto quantized = at::quantize_per_tensor(a, 0.1, 2, at::kQInt8);
  EXPECT_TRUE(close(pickled(quantized).get<at::Tensor>("0").dequantize(), quantized.dequantize()));

  auto model = small_model();
  model->to(torch::kCPU);
  torch::optim::Adam optimizer(model->parameters());
  model->forward(torch::randn({4, 2})).sum().backward();
  optimizer.step();
  torch::serialize::OutputArchive all;
  torch::serialize::OutputArchive weights;
  torch::serialize::OutputArchive moments;
  model->save(weights);
  optimizer.save(moments);
  all.write("model", weights);
  all.write("optimizer", moments);
  all.write("epoch", torch::tensor(3));
  all.save_to(folder / "all.pt");
  const auto target = small_model();
  const fs::Dict state = fs::load_weights(folder / "all.pt");
  EXPECT_EQ(state.get<int>("epoch"), 3);
  EXPECT_EQ(fs::load_state_dict(target, state).under, "model");
  expect_same(fs::state_dict(target), fs::state_dict(model));
}

TEST(FindingWeights, ALooseLoadOfNothingIsAnError) {
  const auto model = small_model();
  for (const fs::Dict& state : {fs::Dict(), fs::Dict{{"net", fs::Dict{{"w", torch::ones({1})}}}},
                                fs::Dict{{"0.weight", torch::ones({9})}}}) {
    for (const bool strict : {true, false}) {
      EXPECT_THAT(error_of([&] { fs::load_state_dict(model, state, {.strict = strict}); }),
                  AllOf(HasSubstr("nothing would be loaded"), Not(HasSubstr("strict"))));
    }
  }
  EXPECT_THAT(
      error_of([&] { fs::load_state_dict(model, fs::state_dict(model), {.under = "net"}); }),
      HasSubstr("no tensor under 'net'; it has '0.weight'"));
}

TEST(FindingWeights, TensorsBesideAPrefixAreUnexpected) {
  const auto source = small_model();
  const auto target = small_model();
  fs::Dict state = prefixed("backbone.", fs::state_dict(source));
  state["head.weight"] = torch::ones({1});
  EXPECT_THAT(error_of([&] { fs::load_state_dict(target, state); }),
              HasSubstr("under 'backbone' does not fit the module: unexpected 'head.weight'"));
  EXPECT_THAT(fs::load_state_dict(target, state, {.strict = false}).unexpected,
              ElementsAre("head.weight"));
  expect_same(fs::state_dict(target), fs::state_dict(source));
  EXPECT_TRUE(fs::load_state_dict(target, state, {.under = "backbone"}).ok());
}

TEST(FindingWeights, AChanceMatchDeepInAnotherModelIsNotLoaded) {
  const fs::Dict state{{"stem.weight", torch::ones({1})}, {"block.0.bias", torch::ones({3})}};
  EXPECT_THAT(error_of([&] { fs::load_state_dict(small_model(), state, {.strict = false}); }),
              HasSubstr("The nearest are under 'block'"));
}

TEST(FindingWeights, RenameAndSkipApplyToNestedWeights) {
  torch::nn::Sequential model(
      {{"body", torch::nn::Linear(1, 1)}, {"head", torch::nn::Linear(1, 1)}});
  const fs::Dict weights{{"module.old.weight", torch::full({1, 1}, 2.0)},
                         {"module.old.bias", torch::full({1}, 3.0)},
                         {"module.head.bias", torch::ones({7})}};
  const auto rename = [](std::string key) {
    return key.starts_with("module.old") ? key.replace(7, 3, "body") : key;
  };
  fs::load_state_dict(model, {{"epoch", 1}, {"model", weights}},
                      {.rename = rename, .skip = {"head"}});
  EXPECT_EQ(fs::state_dict(model).get<double>("body.bias"), 3);
}

TEST(FindingWeights, AModulesOwnWrapperNamesAreKept) {
  torch::nn::Sequential model({{"module", torch::nn::Linear(1, 1)}});
  const fs::Dict state{{"module.weight", torch::ones({1, 1})}, {"module.bias", torch::ones({1})}};
  fs::load_state_dict(model, prefixed("module.", state));
  expect_same(fs::state_dict(model), state);
}

TEST(LoadingWeights, BatchNormNeedsNoCountOfBatches) {
  const auto model = small_model();
  fs::Dict state = fs::state_dict(small_model());
  state.erase("1.num_batches_tracked");
  EXPECT_TRUE(fs::load_state_dict(model, state).ok());
  EXPECT_EQ(fs::state_dict(model).get<int>("1.num_batches_tracked"), 1);
  state["1.num_batches_tracked"] = torch::full({1}, 5);
  fs::load_state_dict(model, state);
  EXPECT_EQ(fs::state_dict(model).get<int>("1.num_batches_tracked"), 5);
}

TEST(LoadingWeights, ANumberThatTheTypeCannotHoldIsNamed) {
  struct Case {
    at::ScalarType from, to;
    double fits, overflows;
  };
  for (const auto& [from, to, fits, overflows] :
       {Case{at::kFloat, at::kHalf, 65519, 70000}, Case{at::kFloat, at::kHalf, -65504, -65520},
        Case{at::kBFloat16, at::kHalf, 65280, 65536}, Case{at::kDouble, at::kFloat, 3e38, 4e38},
        Case{at::kFloat, at::kBFloat16, 3.38e38, 3.4e38}, Case{at::kLong, at::kHalf, 2048, 70000},
        Case{at::kFloat, at::kFloat8_e4m3fn, 448, 500},
        Case{at::kLong, at::kInt, 2147483647, 2147483648}, Case{at::kChar, at::kByte, 127, -1},
        Case{at::kByte, at::kBool, 1, 2}, Case{at::kComplexDouble, at::kComplexFloat, 1, 1e39}}) {
    torch::nn::Module module;
    const auto first = module.register_buffer("first", torch::zeros({1}));
    const auto held = module.register_buffer("w", torch::zeros({100'000}, to));
    const auto ending_in = [type = from](double last) {
      const auto numbers = torch::ones({100'000}, at::kDouble);
      if (at::isFloatingType(type)) numbers[-2] = NAN;
      numbers[-1] = last;
      return fs::Dict{{"first", torch::ones({1})}, {"w", numbers.to(type)}};
    };
    const fs::Dict too_large = ending_in(overflows);
    EXPECT_THAT(error_of([&] { fs::load_state_dict(module, too_large, {.strict = false}); }),
                AllOf(HasSubstr("'w' has the value"), HasSubstr(c10::toString(to))));
    EXPECT_EQ(first.item<float>(), 0);
    fs::load_state_dict(module, ending_in(fits));
    EXPECT_NEAR(held[-1].item<double>(), fits, 0.01 * std::abs(fits));
  }
}

TEST(LoadingWeights, AnInfiniteMaskStaysInfinite) {
  torch::nn::Module module;
  const auto device = fs::testing::device();
  const auto mask = module.register_buffer("mask", torch::zeros({2}, at::kHalf).to(device));
  const auto source = torch::tensor({-INFINITY, 1.0F});
  fs::load_state_dict(module, {{"mask", source.to(device)}});
  EXPECT_TRUE(mask.cpu().to(at::kFloat).equal(source));
}

TEST(SavingWeights, TiedTensorsAreStoredOnceAndKeepEveryName) {
  const TemporaryFolder folder;
  const auto table = torch::randn({100, 100}).to(fs::testing::device());
  const fs::Dict state{{"table", table}, {"head", table}};
  fs::save_safetensors(folder / "tied", state);
  EXPECT_LT(std::filesystem::file_size(folder / "tied"), 2 * table.nbytes());
  expect_same(fs::load_weights(folder / "tied"), state);
}

// A run that resumes passes over a file that gives a FileError, and would lose its work.
TEST(LargeFiles, ACheckpointThatExceedsTheMemoryIsNotTakenForDamaged) {
  if (std::getenv("FIRESTEEL_TEST_PRELOAD") != nullptr) {
    GTEST_SKIP() << "ASan ends the process when an allocation fails";
  }
  const TemporaryFolder folder;
  fs::save_checkpoint(folder / "large", {{"w", torch::zeros({20'000'000})}});
  const fs::testing::MemoryCap cap(size_t{40} << 20);
  try {
    fs::load_checkpoint(folder / "large");
    ADD_FAILURE() << "it was read";
  } catch (const fs::Error& error) {
    EXPECT_THAT(error.what(), HasSubstr("large: there is not enough memory"));
    EXPECT_EQ(dynamic_cast<const fs::FileError*>(&error), nullptr);
  }
}

}  // namespace
