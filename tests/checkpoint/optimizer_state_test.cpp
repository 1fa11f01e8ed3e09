#include "firesteel/checkpoint/optimizers/optimizer_state.h"

#include "firesteel/checkpoint/file/checkpoint_file.h"
#include "firesteel/optim/fused.h"
#include "tests/checkpoint/helpers.h"

namespace {

namespace optim = torch::optim;
using fs::testing::close;
using fs::testing::error_of;
using fs::testing::numbers_of;
using ::testing::HasSubstr;
using Tensors = std::vector<at::Tensor>;

struct NamedVectors : torch::nn::Module {
  explicit NamedVectors(const std::vector<std::string>& names, int64_t size = 2) {
    for (const auto& name : names) {
      register_parameter(name, torch::linspace(1, 2, size).to(fs::testing::device()));
    }
  }
  at::Tensor operator[](const std::string& name) const { return named_parameters()[name]; }
};

void descend(optim::Optimizer& optimizer, const NamedVectors& model, int steps) {
  while (steps-- > 0) {
    optimizer.step([&] {
      optimizer.zero_grad();
      const auto loss = (model["a"].pow(4) + 3 * model["b"].pow(2)).sum();
      loss.backward();
      return loss;
    });
  }
}

template <class Optimizer, class Options>
void expect_exact_resume(const Options& options) {
  SCOPED_TRACE(c10::demangle(typeid(Optimizer).name()));
  const fs::testing::TemporaryFolder folder;
  NamedVectors unbroken({"a", "b"});
  NamedVectors resumed({"a", "b"});
  Optimizer first(unbroken.parameters(), options);
  Optimizer second(resumed.parameters(), Options(123));
  descend(first, unbroken, 2);
  fs::save_checkpoint(folder / "optimizer", fs::state_dict(first, unbroken));
  fs::load_state_dict(resumed, fs::state_dict(unbroken));
  fs::load_state_dict(second, resumed, fs::load_checkpoint(folder / "optimizer"));
  descend(first, unbroken, 2);
  descend(second, resumed, 2);
  EXPECT_TRUE(numbers_of(resumed).equal(numbers_of(unbroken)));
}

TEST(OptimizerState, EveryOptimizerGoesOnBitForBit) {
  const auto sgd = optim::SGDOptions(0.01).momentum(0.9).weight_decay(0.1);
  const auto adam =
      optim::AdamOptions(0.1).betas({0.5, 0.1}).eps(0.1).weight_decay(0.1).amsgrad(true);
  const auto adamw = optim::AdamWOptions(0.1).betas({0.5, 0.6}).weight_decay(0.3);
  const auto adagrad = optim::AdagradOptions(0.1).lr_decay(0.2).weight_decay(0.1).eps(0.1);
  expect_exact_resume<optim::SGD>(optim::SGDOptions(sgd).nesterov(true));
  expect_exact_resume<fs::SGD>(optim::SGDOptions(sgd).dampening(0.2));
  expect_exact_resume<optim::Adam>(adam);
  expect_exact_resume<fs::Adam>(adam);
  expect_exact_resume<optim::AdamW>(adamw);
  expect_exact_resume<fs::AdamW>(adamw);
  expect_exact_resume<optim::Adagrad>(adagrad);
  expect_exact_resume<fs::Adagrad>(adagrad);
  expect_exact_resume<optim::RMSprop>(
      optim::RMSpropOptions(0.1).alpha(0.5).momentum(0.5).centered(true));
  expect_exact_resume<optim::LBFGS>(optim::LBFGSOptions(0.1).max_iter(2).history_size(3));
}

optim::OptimizerParamGroup group_of(const Tensors& parameters, double rate) {
  return {parameters, std::make_unique<optim::SGDOptions>(optim::SGDOptions(rate).momentum(1))};
}

TEST(OptimizerState, IsMatchedByNameWithTheOptionsOfItsGroup) {
  NamedVectors saved({"a", "b"});
  NamedVectors reordered({"b", "a"});
  optim::SGD first({group_of({saved["a"]}, 1), group_of({saved["b"]}, 0.1)}, 5);
  optim::SGD second({group_of({reordered["b"]}, 7), group_of({reordered["a"]}, 7)}, 5);
  const auto step = [](optim::SGD& optimizer, const NamedVectors& model, double a, double b) {
    model["a"].mutable_grad() = torch::full_like(model["a"], a);
    model["b"].mutable_grad() = torch::full_like(model["b"], b);
    optimizer.step();
  };
  step(first, saved, 1, 3);
  fs::load_state_dict(second, reordered, fs::state_dict(first, saved));
  step(second, reordered, 0, 0);
  EXPECT_TRUE(close(reordered["a"], torch::tensor({0.0, 1.0})));
  EXPECT_TRUE(close(reordered["b"], torch::tensor({0.7, 1.7})));

  optim::SGD merged(reordered.parameters(), 5);
  EXPECT_THAT(
      error_of([&] { fs::load_state_dict(merged, reordered, fs::state_dict(first, saved)); }),
      HasSubstr("'b' and 'a' are in one group, and were saved with different options"));
}

TEST(OptimizerState, NamesTheDifferenceAndChangesNothing) {
  NamedVectors model({"a", "b"});
  optim::Adam saved(model.parameters(), 0.5);
  descend(saved, model, 1);
  const auto refusal = [&]<class Optimizer = optim::Adam>(NamedVectors other) {
    Optimizer optimizer(other.parameters(), 0.25);
    auto message =
        error_of([&] { fs::load_state_dict(optimizer, other, fs::state_dict(saved, model)); });
    EXPECT_TRUE(optimizer.state().empty());
    EXPECT_EQ(optimizer.param_groups()[0].options().get_lr(), 0.25);
    return message;
  };
  EXPECT_THAT(refusal(NamedVectors({"a", "c"})), HasSubstr("missing 'c'; unexpected 'b'"));
  EXPECT_THAT(refusal(NamedVectors({"a", "b"}, 3)),
              HasSubstr("for 'a', expected exp_avg of shape [3], got [2]"));
  EXPECT_THAT(refusal.operator()<optim::AdamW>(NamedVectors({"a", "b"})),
              HasSubstr("is Adam, and this one is AdamW"));
}

struct OwnState : optim::OptimizerCloneableParamState<OwnState> {};

struct OwnOptimizer : optim::SGD {
  explicit OwnOptimizer(const Tensors& parameters) : SGD(parameters, 1) {
    state()[parameters[0].unsafeGetTensorImpl()] = std::make_unique<OwnState>();
  }
};

struct CountingOptimizer : OwnOptimizer, fs::StatefulOptimizer {
  using OwnOptimizer::OwnOptimizer;
  fs::Dict state_dict() const override { return {{"count", count}}; }
  void load_state_dict(const fs::Dict& state) override { count = state.get<int>("count"); }
  int count = 0;
};

TEST(OptimizerState, ACustomOptimizerSavesItselfOrIsRefused) {
  NamedVectors model({"a"});
  EXPECT_THAT(error_of([&] { fs::state_dict(OwnOptimizer(model.parameters()), model); }),
              HasSubstr("StatefulOptimizer"));
  CountingOptimizer first(model.parameters());
  CountingOptimizer second(model.parameters());
  first.count = 7;
  fs::load_state_dict(second, model, fs::state_dict(first, model));
  EXPECT_EQ(second.count, 7);
}

}  // namespace
