// A resumed run goes on with what the saved one learned, and a run that cannot be saved ends early.

#include "tests/checkpoint/helpers.h"
#include "tests/handlers/helpers.h"

namespace {

using namespace fs::testing;
using ::testing::AllOf;
using ::testing::HasSubstr;
namespace events = fs::events;
namespace nn = torch::nn;

/// Each epoch takes 1 from the weight.
struct Descent {
  explicit Descent(const TemporaryFolder& folder, const fs::SavedObjects& objects = {})
      : saved(fs::save_and_resume(trainer, folder.path(), {.objects = objects, .quiet = true})) {}

  double run(int64_t epochs) {
    trainer.run(ones_with_target(-100), {.max_epochs = epochs});
    return weight_of(model);
  }

  nn::Linear model = scalar_model(0);
  fs::SGD optimizer{model->parameters(), 1};
  fs::SupervisedEngine trainer = fs::create_supervised_trainer(model, optimizer, nn::L1Loss());
  fs::ResumeHandle saved;
};

TEST(RenamedObject, IsRefusedAndItsCheckpointStays) {
  const std::function<fs::SavedObject(std::string)> kinds[] = {
      [](const std::string& name) { return fs::SavedObject(name, scalar_model(1)); },
      [](const std::string& name) { return fs::SavedObject(name, torch::ones({2})); },
      [](const std::string& name) {
        return fs::SavedObject(name, std::make_shared<fs::ReplayBuffer>(4));
      }};
  for (const auto& named : kinds) {
    const TemporaryFolder folder;
    Descent(folder, {named("target")}).run(1);
    EXPECT_THAT(error_of([&] { Descent(folder, {named("target_net")}).run(2); }),
                AllOf(HasSubstr("had 'target'"), HasSubstr("has 'target_net'")));
    Descent same(folder, {named("target")});
    EXPECT_EQ(same.run(2), -2);
    EXPECT_EQ(same.saved.resumed_from_iteration(), 1);
  }
}

TEST(RenamedObject, IsNotSuspectedIfItIsOfAnotherKind) {
  const TemporaryFolder folder;
  Descent(folder, {{"teacher", scalar_model(1)}}).run(1);
  EXPECT_EQ(Descent(folder, {{"baseline", torch::ones({2})}}).run(2), -2);
}

TEST(StartedHandler, InitializesOnlyTheWeightsOfANewRun) {
  for (const bool loads_early : {false, true}) {
    const TemporaryFolder folder;
    for (const int64_t epochs : {2, 5}) {
      Descent program(folder);
      program.trainer.on(events::started, [&] { program.model->weight.data().fill_(10); });
      if (loads_early) program.saved.load();
      EXPECT_EQ(program.run(epochs), 10 - epochs);
    }
  }
}

TEST(StartedHandler, DoesNotInitializeTheWeightsBehindALambdaAgain) {
  const TemporaryFolder folder;
  for (const int64_t epochs : {2, 5}) {
    nn::Linear model = scalar_model(0);
    fs::SGD optimizer(model->parameters(), 1);
    auto trainer = fs::create_supervised_trainer([&](const at::Tensor& x) { return model(x); },
                                                 optimizer, nn::L1Loss());
    fs::save_and_resume(trainer, folder.path(), {.quiet = true});
    trainer.on(events::started, [&] { nn::init::constant_(model->weight, 10); });
    trainer.run(ones_with_target(-100), {.max_epochs = epochs});
    EXPECT_EQ(weight_of(model), 10 - epochs);
  }
}

TEST(LoadedWeights, MayBeChangedBeforeTheRun) {
  const TemporaryFolder folder;
  Descent(folder).run(2);
  Descent program(folder);
  program.saved.load();
  nn::init::constant_(program.model->weight, 10);
  EXPECT_EQ(program.run(3), 9);
}

TEST(OwnStep, ThatStaysNanEndsAtTheSecondSaveThatItSpoils) {
  for (const bool mends : {false, true}) {
    const TemporaryFolder folder;
    const at::Tensor value = torch::zeros({1}, device());
    fs::Engine<> engine([&](const fs::EngineBase& self) {
      if (self.state().iteration == 3) value.fill_(NAN);
      if (self.state().iteration == 4 && mends) value.fill_(1);
    });
    fs::save_and_resume(engine, folder.path(), {.objects = {{"value", value}}});
    EXPECT_THAT(error_of([&] { engine.run({.max_epochs = 9, .epoch_length = 1}); }),
                HasSubstr(mends ? "nothing was thrown" : "checkpoint_2.safetensors is kept"));
    EXPECT_EQ(engine.state().iteration, mends ? 9 : 4);
  }
}

TEST(OwnStep, ThatBeginsLateToTrainAnUnsavedModelIsRefused) {
  const TemporaryFolder folder;
  const nn::Linear early = scalar_model(0);
  const nn::Linear late = scalar_model(0);
  fs::Engine<> engine([&](const fs::EngineBase& self) {
    const torch::NoGradGuard no_grad;
    early->weight.add_(1);
    if (self.state().iteration > 25) late->weight.add_(1);
  });
  fs::save_and_resume(engine, folder.path(), {.objects = {{"early", early}}});
  EXPECT_THAT(error_of([&] { engine.run({.epoch_length = 100}); }),
              HasSubstr("that no checkpoint would hold"));
  EXPECT_EQ(engine.state().iteration, 32);
}

TEST(DataFunction, ThatDoesNotStartAgainIsRefusedForSeveralEpochs) {
  const auto once = [given = 0]() mutable {
    return ++given <= 3 ? std::optional(given) : std::nullopt;
  };
  const auto error_in = [&](const fs::RunOptions& options) {
    fs::Engine<int> engine([] {});
    auto data = once;
    const std::string error = error_of([&] { engine.run(data, options); });
    EXPECT_EQ(engine.state().iteration, 3);
    return error;
  };
  EXPECT_THAT(error_in({.max_epochs = 10}), HasSubstr("expected data for 10 epochs"));
  for (const fs::RunOptions& options :
       {fs::RunOptions{}, {.max_iters = 10}, {.max_epochs = 10, .epoch_length = 3}})
    EXPECT_THAT(error_in(options), HasSubstr("nothing was thrown"));
}

TEST(OwnSampler, ThatUsesTheDefaultGeneratorResumesInItsOrder) {
  const auto samples_seen = [](const TemporaryFolder& folder, int64_t iterations, uint64_t seed) {
    torch::manual_seed(seed);
    const fs::Sampler sampler{.name = "own", .draw = [](int64_t size, fs::Random& /*random*/) {
                                const at::Tensor order = torch::randperm(size);
                                return std::vector(order.const_data_ptr<int64_t>(),
                                                   order.const_data_ptr<int64_t>() + size);
                              }};
    std::string seen;
    fs::Engine<torch::data::Example<>> engine(
        [&](torch::data::Example<>& batch) { seen += std::to_string(batch.data.item<int64_t>()); });
    fs::save_and_resume(engine, folder.path(), {.quiet = true});
    engine.run(
        fs::TensorLoader(torch::arange(8), torch::arange(8), {.batch_size = 1, .sampler = sampler}),
        {.max_iters = iterations});
    return seen;
  };
  const TemporaryFolder folder;
  const std::string before = samples_seen(folder, 3, 1);
  EXPECT_EQ(before + samples_seen(folder, 12, 2), samples_seen(TemporaryFolder(), 12, 1));
}

struct SignOptions : torch::optim::OptimizerCloneableOptions<SignOptions> {
  double get_lr() const override { return rate; }
  void set_lr(double lr) override { rate = lr; }
  double rate = 2e-5;
};

struct SignDescent : torch::optim::Optimizer {
  explicit SignDescent(std::vector<at::Tensor> parameters)
      : Optimizer(std::move(parameters), std::make_unique<SignOptions>()) {}

  at::Tensor step(LossClosure /*closure*/) override {
    const torch::NoGradGuard no_grad;
    for (const at::Tensor& parameter : param_groups()[0].params())
      parameter.sub_(parameter.grad().sign(), defaults().get_lr());
    return {};
  }
};

TEST(OwnOptimizer, KeepsSmallStepsOfA16BitWeightAcrossResumes) {
  const TemporaryFolder folder;
  double weight = 0;
  for (const int64_t epochs : {1, 2, 25}) {
    nn::Linear model = scalar_model(0.0625);
    model->to(torch::kBFloat16);
    SignDescent optimizer(model->parameters());
    auto trainer = fs::create_supervised_trainer(model, optimizer, nn::L1Loss());
    fs::save_and_resume(trainer, folder.path(), {.quiet = true});
    const at::Tensor one = torch::ones({1, 1}, torch::kBFloat16);
    trainer.run(Examples(4, {one, -one}), {.max_epochs = epochs});
    weight = weight_of(model);
  }
  EXPECT_EQ(weight, torch::tensor(0.0625 - 100 * 2e-5).to(torch::kBFloat16).item<double>());
}

}  // namespace
