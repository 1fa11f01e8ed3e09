// A run that has changed its own model, optimizer or engines resumes exactly.

#include "tests/checkpoint/helpers.h"
#include "tests/handlers/helpers.h"

namespace {

using namespace fs::testing;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Example = torch::data::Example<>;
using Path = std::filesystem::path;
namespace events = fs::events;
namespace nn = torch::nn;

nn::Sequential on_device(nn::Sequential model) {
  model->to(device());
  return model;
}

// Three epochs of two batches, in which only the head trains at first.
struct Tagger {
  explicit Tagger(int64_t words = 3) : embedding(words, 2) {
    fs::freeze(embedding);
    fs::ExponentialScheduler(optimizer, {.gamma = 0.9}).attach(trainer);
    ema.attach(trainer);
  }

  void thaw() {
    fs::unfreeze(embedding);
    add_group(optimizer, embedding->parameters(), fs::SGDOptions(0.3).momentum(0.9));
  }

  void grow() {
    const at::Tensor& weight = embedding->weight;
    weight.set_data(torch::cat({weight.detach(), torch::randn({2, 2}).to(device())}));
    weight.mutable_grad().reset();
    optimizer.state().erase(weight.unsafeGetTensorImpl());
  }

  at::Tensor run(const Path& folder) {
    fs::save_and_resume(trainer, folder, {.quiet = true});
    const auto batch = [this] {
      return Example(torch::randint(embedding->weight.size(0), {8}), torch::randn({8, 1}));
    };
    trainer.run(batch, {.max_epochs = 3, .epoch_length = 2});
    return torch::cat({numbers_of(model), numbers_of(ema.ema_model())});
  }

  nn::Embedding embedding;
  nn::Linear head{2, 1};
  nn::Sequential model = on_device(nn::Sequential(embedding, head));
  fs::SGD optimizer{head->parameters(), fs::SGDOptions(0.1).momentum(0.5)};
  fs::SupervisedEngine trainer = fs::create_supervised_trainer(model, optimizer, nn::MSELoss());
  fs::EMAHandler<nn::Sequential> ema{model, {.momentum = 0.5}};
};

void expect_exact_resume(const std::function<void(Tagger&)>& attach_change) {
  const TemporaryFolder folder;
  const auto run = [&](const std::string& name, uint64_t seed, std::optional<int64_t> stop) {
    fs::manual_seed(seed);
    Tagger tagger;
    attach_change(tagger);
    if (stop)
      tagger.trainer.on(events::iteration_completed.once(*stop),
                        [&] { tagger.trainer.terminate(); });
    return tagger.run(folder / name);
  };
  const at::Tensor unbroken = run("unbroken", 1, {});
  for (int64_t stop = 1; stop <= 6; ++stop) {
    SCOPED_TRACE(stop);
    const std::string name = std::to_string(stop);
    run(name, 1, stop);
    EXPECT_EQ(stderr_of([&] { EXPECT_TRUE(close(run(name, 2, {}), unbroken, 0, 0)); }), "");
  }
}

TEST(ChangedRun, ResumesAfterAHandlerThawedALayerAndAddedItsGroup) {
  expect_exact_resume([](Tagger& tagger) {
    tagger.trainer.on(events::epoch_completed.once(1), [&] { tagger.thaw(); });
  });
}

TEST(ChangedRun, ResumesAfterAHandlerGrewAnEmbedding) {
  expect_exact_resume([](Tagger& tagger) {
    tagger.thaw();
    tagger.trainer.on(events::epoch_started.once(2), [&] { tagger.grow(); });
  });
}

TEST(ChangedRun, ResumesAfterBothInTurn) {
  expect_exact_resume([](Tagger& tagger) {
    tagger.trainer.on(events::iteration_completed.once(1), [&] { tagger.grow(); });
    tagger.trainer.on(events::iteration_completed.once(3), [&] { tagger.thaw(); });
  });
}

TEST(ChangedRun, IsStillRefusedToAProgramThatBeginsWithAnotherModel) {
  const TemporaryFolder folder;
  {
    Tagger grown;
    grown.trainer.on(events::epoch_started.once(2), [&] { grown.grow(); });
    grown.run(folder.path());
  }
  EXPECT_THAT(error_of([&] { Tagger(4).run(folder.path()); }), HasSubstr("'0.weight'"));
}

TEST(InnerEngine, TakesAllItsStepsInEachRunAfterAResume) {
  const TemporaryFolder folder;
  std::vector<int> steps;
  const auto run = [&](int64_t iterations) {
    auto inner = fs::make_engine<int>([&](int /*batch*/) { ++steps.back(); });
    fs::Engine<> outer([&] {
      steps.push_back(0);
      inner.run(std::vector{1, 2, 3});
    });
    fs::save_and_resume(outer, folder.path(), {.objects = {{"inner", inner}}, .quiet = true});
    outer.run({.max_iters = iterations, .epoch_length = 2});
  };
  for (const int64_t iterations : {2, 2, 3, 5}) run(iterations);
  EXPECT_THAT(steps, ElementsAre(3, 3, 3, 3, 3));
}

TEST(SharedStep, IsTrackedOnceByAnEngineThatItComesBackTo) {
  const TemporaryFolder folder;
  // Each step multiplies the weight by 0.8.
  const auto run = [&](const std::string& turns, int64_t epochs) {
    const nn::Linear model = scalar_model(1);
    const auto step =
        fs::supervised_training_step(model, fs::SGD(model->parameters(), 0.1), nn::MSELoss());
    const auto call = [step](fs::EngineBase& self, const Example& batch) { step(self, batch); };
    auto a = fs::make_engine<Example>(call);
    auto b = fs::make_engine<Example>(call);
    fs::save_and_resume(a, folder.path(), {.quiet = true});
    for (const char turn : turns) {
      if (turn == 'a') a.run(ones_with_target(0), {.max_epochs = ++epochs});
      if (turn == 'b') b.run(ones_with_target(0));
    }
    const fs::Dict state = a.state_dict();
    EXPECT_TRUE(state.get<fs::Dict>("tracked").contains("model"));
    EXPECT_FALSE(state.get<fs::Dict>("tracked").contains("model#2"));
    return weight_of(model);
  };
  EXPECT_NEAR(run("ababa", 0), std::pow(0.8, 5), 1e-6);
  EXPECT_NEAR(run("aba", 3), std::pow(0.8, 8), 1e-6);
}

}  // namespace
