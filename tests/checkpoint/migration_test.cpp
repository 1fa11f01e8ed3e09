// Checkpoints of format 1. Where no stored file has a case, the test puts into a stored engine's
// state what that release wrote for it.

#include "tests/checkpoint/helpers.h"
#include "tests/handlers/helpers.h"

namespace {

using namespace fs::testing;
using fs::Dict;
using ::testing::HasSubstr;
using Path = std::filesystem::path;
namespace events = fs::events;
namespace nn = torch::nn;

// After 4 of 5 batches, with one in an open window of 3, at the rate 0.1.
Path stored_file() { return source_path("tests/checkpoint/format1/checkpoint_4.safetensors"); }

fs::TensorLoader stored_data() {
  return {torch::tensor({0.1, 0.3, 0.7, 0.9, 1.3}).unsqueeze(1),
          torch::tensor({0.3, 0.5, 0.9, 1.3, 0.3}).unsqueeze(1)};
}

Dict stored_state_tracking(Dict tracked) {
  Dict state = fs::load_checkpoint(stored_file());
  state["tracked"] = std::move(tracked);
  return state;
}

struct StoredProgram {
  explicit StoredProgram(const Path& folder, double rate = 0.1)
      : optimizer(model->parameters(), rate) {
    model->to(device());
    const fs::AnyStateful functions{[this] { return own; }, [this](const Dict& in) { own = in; }};
    fs::save_and_resume(trainer, folder,
                        {.n_saved = std::nullopt, .objects = {{"own", functions}}, .quiet = true});
  }

  std::string run(const fs::RunOptions& options = {}) {
    return stderr_of([&] { trainer.run(stored_data(), options); });
  }

  nn::Linear model{1, 1};
  fs::SGD optimizer;
  fs::SupervisedEngine trainer = fs::create_supervised_trainer(model, optimizer, nn::MSELoss(),
                                                               {.gradient_accumulation_steps = 3});
  Dict own;
};

struct Format1 : ::testing::Test {
  Format1() { std::filesystem::copy(stored_file(), folder.path()); }

  TemporaryFolder folder;
  // PyTorch's, for the whole epoch.
  at::Tensor final_weights = torch::tensor({0.171567, 0.238787}, torch::kDouble);
};

TEST_F(Format1, GoesOnInFormat2AndItsFileStaysAsItWas) {
  {
    StoredProgram first(folder.path());
    first.trainer.on(events::iteration_completed, [&] { first.trainer.terminate(); });
    EXPECT_EQ(first.run(), "");
  }
  EXPECT_EQ(bytes_in(folder / "checkpoint_4.safetensors"), bytes_in(stored_file()));
  EXPECT_EQ(fs::inspect_checkpoint(folder / "checkpoint_4.safetensors").format, 1);
  EXPECT_EQ(fs::inspect_checkpoint(folder / "checkpoint_5.safetensors").format, 2);

  StoredProgram second(folder.path());
  EXPECT_EQ(second.run(), "");
  EXPECT_TRUE(close(numbers_of(second.model), final_weights));
  EXPECT_EQ(second.own.get<std::string>("$text"), "é");
}

// It does not say how its run began, so a handler may have lowered the rate from 0.4.
TEST_F(Format1, KeepsItsSavedRateAndALaterEditKeepsThatProportion) {
  for (const int64_t epochs : {1, 2}) {
    StoredProgram program(folder.path(), 0.4);
    EXPECT_EQ(program.run({.max_epochs = epochs}), "");
    EXPECT_EQ(rate_of(program.optimizer), 0.1);
  }
  StoredProgram edited(folder.path(), 0.04);
  EXPECT_THAT(edited.run({.max_epochs = 3}), HasSubstr("lr"));
  EXPECT_DOUBLE_EQ(rate_of(edited.optimizer), 0.01);
}

TEST_F(Format1, TakesAnEditedRateOnceItHasBeenSavedAgain) {
  StoredProgram(folder.path(), 0.1).run();
  StoredProgram edited(folder.path(), 0.001);
  EXPECT_THAT(edited.run({.max_epochs = 2}), HasSubstr("lr"));
  EXPECT_EQ(rate_of(edited.optimizer), 0.001);
}

TEST_F(Format1, TakesMoreEpochs) {
  StoredProgram program(folder.path());
  program.run({.more_epochs = 1});
  EXPECT_TRUE(close(numbers_of(program.model), final_weights));
  program.run({.more_epochs = 1});
  EXPECT_EQ(program.trainer.state().iteration, 10);
}

TEST_F(Format1, GivesItsModelAlone) {
  nn::Linear model(1, 1);
  model->to(device());
  fs::Checkpoint::load_objects({{"model", model}}, stored_file());
  const Dict state = fs::load_checkpoint(stored_file());
  const auto& stored = state.get<Dict>("tracked").get<Dict>("model").get<Dict>("parameters");
  EXPECT_TRUE(close(model->weight, stored.get<at::Tensor>("weight"), 0, 0));
}

TEST_F(Format1, HasAWindowThatIsScaledByItsScaler) {
  const Dict state = fs::load_checkpoint(source_path(
      "tests/released/c5ee632/runs/stopped/scaler/checkpoints/checkpoint_15.safetensors"));
  const at::Tensor stored = state.get<Dict>("tracked")
                                .get<Dict>("accumulator")
                                .get<Dict>("gradients")
                                .get<at::Tensor>("2.bias");
  for (const bool has_scaler : {true, false}) {
    nn::Sequential model(nn::Linear(4, 8), nn::Tanh(), nn::Linear(8, 3));
    model->to(device());
    auto trainer = fs::create_supervised_trainer(
        model, fs::SGD(model->parameters(), 0.2), nn::CrossEntropyLoss(),
        {.amp_mode = has_scaler ? fs::AmpMode::fp16 : fs::AmpMode::off,
         .gradient_accumulation_steps = 2});
    trainer.load_state_dict(state);
    EXPECT_TRUE(close(model->parameters().back().grad(), has_scaler ? stored : stored / 64));
  }
}

// Behind a lambda, parameters go by number. The optimizer counted a tied one once, and the window
// once for each name.
TEST_F(Format1, HasAWindowThatCountsATiedParameterTwice) {
  const auto number = [](double value) { return torch::full({1}, value); };
  const Dict stored = fs::load_checkpoint(stored_file()).get<Dict>("tracked");
  Dict optimizer = stored.get<Dict>("optimizer");
  Dict group = optimizer.get<fs::Value::List>("groups").at(0).as<Dict>();
  group["parameters"] = std::vector<std::string>{"#0", "#0", "#1"};
  optimizer["groups"] = std::vector{group};
  optimizer["parameters"] = Dict{{"#0", number(1)}, {"#1", number(2)}};
  Dict window = stored.get<Dict>("accumulator");
  window["gradients"] = Dict{{"#0", number(10)}, {"#1", number(10)}, {"#2", number(20)}};

  const at::Tensor tied = number(0).to(device()).requires_grad_();
  const at::Tensor other = number(0).to(device()).requires_grad_();
  auto trainer =
      fs::create_supervised_trainer([=](const at::Tensor& x) { return tied * x + other; },
                                    fs::SGD(std::vector{tied, tied, other}, 0.1), nn::MSELoss(),
                                    {.gradient_accumulation_steps = 3});
  trainer.load_state_dict(
      stored_state_tracking({{"optimizer", optimizer}, {"accumulator", window}}));
  EXPECT_TRUE(close(torch::cat({tied, other, tied.grad(), other.grad()}),
                    torch::tensor({1.0, 2.0, 10.0, 20.0})));
}

TEST_F(Format1, GivesHandlersOfOneKindTheirStatesInOrder) {
  fs::Engine<> engine([] {});
  const fs::EarlyStopping on_loss(engine, "loss", {.patience = 9});
  const fs::EarlyStopping on_accuracy(engine, "accuracy", {.patience = 9});
  engine.load_state_dict(
      stored_state_tracking({{"EarlyStopping", Dict{{"best_score", 2.5}, {"counter", 1}}},
                             {"EarlyStopping#2", Dict{{"best_score", 0.75}, {"counter", 3}}}}));
  EXPECT_EQ(std::pair(on_loss.best_score().value(), on_loss.counter()), std::pair(2.5, int64_t{1}));
  EXPECT_EQ(std::pair(on_accuracy.best_score().value(), on_accuracy.counter()),
            std::pair(0.75, int64_t{3}));
}

TEST_F(Format1, HasAnInnerEngineThatStartsItsNextRunAnew) {
  Dict finished = stored_state_tracking({});
  finished["iteration"] = 5;
  finished["iteration_in_epoch"] = 5;
  finished["next"] = "epoch";
  int steps = 0;
  auto inner = fs::make_engine<torch::data::Example<>>([&] { ++steps; });
  auto outer = fs::make_engine<torch::data::Example<>>([&] { inner.run(stored_data()); });
  fs::track(outer, {{"inner", inner}});
  outer.load_state_dict(stored_state_tracking({{"inner", finished}}));
  EXPECT_EQ(outer.run(stored_data()).iteration, 5);
  EXPECT_EQ(steps, 5);
}

TEST(EngineState, OfALaterVersionIsRefused) {
  fs::Engine<> engine([] {});
  Dict state = engine.state_dict();
  state["version"] = 3;
  EXPECT_THAT(error_of([&] { engine.load_state_dict(state); }), HasSubstr("newer Firesteel"));
}

}  // namespace
