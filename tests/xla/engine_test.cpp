// What an engine's run means on a device that defers its work: when errors arrive, and how the work
// is divided into programs.

#include <thread>

#include "firesteel/optim/fused.h"
#include "firesteel/train/evaluator.h"
#include "firesteel/train/trainer.h"
#include "tests/xla/compare.h"

namespace {

namespace nn = torch::nn;
using fs::testing::close;
using fs::testing::device;
using fs::testing::error_of;
using fs::testing::XlaDelta;
using testing::HasSubstr;
using torch::Tensor;
using Example = torch::data::Example<>;

constexpr const char* kBadLabel = "expected every target to be one of the classes";

nn::Sequential classifier(torch::Device where) {
  torch::manual_seed(0);
  nn::Sequential model(nn::Linear(4, 8), nn::Tanh(), nn::Linear(8, 3));
  model->to(where);
  return model;
}

Tensor loss_of(nn::Sequential& model, const Example& batch) {
  const torch::Device where = model->parameters()[0].device();
  return torch::cross_entropy_loss(model->forward(batch.data.to(where)), batch.target.to(where));
}

std::vector<Example> ending_in_a_bad_label() {
  return {{torch::ones({2, 4}), torch::tensor({0, 2})},
          {torch::ones({2, 4}), torch::tensor({1, 3})}};
}

// The error of a run, which must come before `completed`, and must not come again.
template <class Engine>
std::string error_of_run(Engine& engine) {
  engine.on(fs::events::completed, [] { ADD_FAILURE() << "the run completed"; });
  std::string error = error_of([&] { engine.run(ending_in_a_bad_label(), {.max_epochs = 1}); });
  EXPECT_NO_THROW(fs::wait(device()));
  return error;
}

TEST(ABadLabelInTheLastBatch, FailsATrainer) {
  for (const bool capture : {false, true}) {
    nn::Sequential model = classifier(device());
    fs::SGD optimizer(model->parameters(), 0.1);
    auto trainer = fs::create_supervised_trainer(model, optimizer, nn::CrossEntropyLoss(),
                                                 fs::TrainerOptions<>{.capture = capture});
    EXPECT_THAT(error_of_run(trainer), HasSubstr(kBadLabel)) << "capture " << capture;
  }
}

TEST(ABadLabelInTheLastBatch, FailsAnEvaluatorWhoseLossNothingReads) {
  auto evaluator = fs::create_supervised_evaluator(classifier(device()));
  Tensor loss;
  evaluator.on(fs::events::iteration_completed, [&] {
    loss = torch::cross_entropy_loss(evaluator.state().output.y_pred, evaluator.state().output.y);
  });
  EXPECT_THAT(error_of_run(evaluator), HasSubstr(kBadLabel));
}

TEST(ABadLabelInTheLastBatch, FailsAnyEngineHoweverItsRunEnds) {
  nn::Sequential model = classifier(device());
  for (const std::string_view end : {"by itself", "terminate", "interrupt"}) {
    auto engine = fs::make_engine<Example>([&](const Example& batch) { loss_of(model, batch); });
    engine.on(fs::events::iteration_completed.once(2), [&] {
      if (end == "terminate") engine.terminate();
      if (end == "interrupt") engine.interrupt();
    });
    EXPECT_THAT(error_of_run(engine),
                testing::AllOf(HasSubstr("the step failed"), HasSubstr(kBadLabel)))
        << end;
  }
}

TEST(ABadLabelInTheLastBatch, DoesNotFailTheRunOfAnotherThread) {
  nn::Sequential model = classifier(device());
  loss_of(model, ending_in_a_bad_label().back());
  std::jthread([] {
    auto engine = fs::make_engine<int>([](int batch) { return batch; });
    EXPECT_NO_THROW(engine.run(std::vector{1, 2}, {.max_epochs = 1}));
  }).join();
  EXPECT_THAT(error_of([] { fs::wait(device()); }), HasSubstr(kBadLabel));
}

constexpr int64_t kSteps = 32;

using Step = std::function<void(fs::EngineBase&, const Example&)>;
using MakeStep = std::function<Step(nn::Sequential)>;

struct Programs {
  int64_t distinct = 0;
  int64_t runs = 0;
};

// Takes `steps` steps inside one iteration, on the CPU and on the device, and compares the weights.
Programs programs_of_one_iteration(const MakeStep& make_step, int64_t steps = kSteps) {
  Programs programs;
  const auto train_on = [&](torch::Device where) {
    const nn::Sequential model = classifier(where);
    const Step step = make_step(model);
    auto engine = fs::make_engine<int>([&](fs::EngineBase& self, int /*batch*/) {
      for (int64_t i = 0; i < steps; ++i)
        step(self, {torch::randn({6, 4}), torch::randint(3, {6})});
    });
    const XlaDelta delta;
    // Counted before the epoch's end, at which a trainer checks its weights with another program.
    engine.on(fs::events::iteration_completed, [&] {
      fs::sync(where);
      programs = {delta.compiles(), delta.executions()};
    });
    engine.run(std::vector{0}, {.max_epochs = 1});
    return nn::utils::parameters_to_vector(model->parameters()).detach();
  };
  const Tensor expected = train_on(torch::kCPU);
  EXPECT_TRUE(close(train_on(device()), expected, 1e-3, 1e-4));
  return programs;
}

template <class Optimizer>
Step written_by_hand(nn::Sequential model) {
  const auto optimizer = std::make_shared<Optimizer>(model->parameters(), 0.01);
  return [=](fs::EngineBase& /*engine*/, const Example& batch) mutable {
    optimizer->zero_grad();
    loss_of(model, batch).backward();
    optimizer->step();
  };
}

// The first step may differ from the rest, since it makes the optimizer's state. So may the last,
// whose gradients outlive it.
TEST(StepsInOneIteration, AreAProgramEachInALoopThatIsWrittenByHand) {
  const MakeStep with_no_optimizer = [](nn::Sequential model) -> Step {
    return [=](fs::EngineBase& /*engine*/, const Example& batch) mutable {
      model->zero_grad();
      loss_of(model, batch).backward();
      for (const Tensor& weight : model->parameters()) weight.data().sub_(weight.grad(), 0.01);
    };
  };
  for (const MakeStep& make_step :
       {MakeStep(written_by_hand<torch::optim::SGD>), MakeStep(written_by_hand<torch::optim::Adam>),
        MakeStep(written_by_hand<fs::AdamW>), with_no_optimizer}) {
    const Programs programs = programs_of_one_iteration(make_step);
    EXPECT_EQ(programs.runs, kSteps);
    EXPECT_LE(programs.distinct, 3);
  }
}

TEST(StepsInOneIteration, AreAProgramEachWithTheTrainersStep) {
  for (const bool capture : {false, true}) {
    const Programs programs = programs_of_one_iteration([&](const nn::Sequential& model) -> Step {
      const auto optimizer = std::make_shared<fs::AdamW>(model->parameters(), 0.01);
      const auto step = fs::supervised_training_step(
          nn::Sequential(model), *optimizer, nn::CrossEntropyLoss(),
          fs::TrainerOptions<>{.capture = capture, .keep_gradients = false});
      return
          [optimizer, step](fs::EngineBase& engine, const Example& batch) { step(engine, batch); };
    });
    constexpr int64_t kWeightChecks = 1;  // When the step first meets its engine.
    EXPECT_EQ(programs.runs, kSteps + kWeightChecks) << "capture " << capture;
    EXPECT_LE(programs.distinct, 3 + kWeightChecks) << "capture " << capture;
  }
}

TEST(StepsInOneIteration, ThatOnlyAccumulateGradientsAreAProgramForEveryFour) {
  const MakeStep accumulate = [](nn::Sequential model) -> Step {
    return [=](fs::EngineBase& /*engine*/, const Example& batch) mutable {
      loss_of(model, batch).backward();
    };
  };
  EXPECT_EQ(programs_of_one_iteration(accumulate, 4).runs, 1);
  const Programs programs = programs_of_one_iteration(accumulate);
  EXPECT_EQ(programs.runs, kSteps / 4);
  EXPECT_LE(programs.distinct, 2);
}

}  // namespace
