// Steps as CUDA graphs. The expected results are those of the uncaptured step.

#include <c10/core/impl/VirtualGuardImpl.h>

#include <random>

#include "firesteel/checkpoint/random_state.h"
#include "firesteel/handlers/schedulers/scheduler.h"
#include "tests/capture/training.h"
#include "tests/cuda/calls.h"

namespace firesteel::testing {
namespace {

using ::testing::AnyOf;
using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::Not;

void add_shapes_at_random(Training& training, int batches) {
  std::mt19937 random(3);
  for (int i = 0; i < batches; ++i) training.add_batch(4 + 3 * static_cast<int64_t>(random() % 4));
}

TEST(CudaGraphs, KeepTheirResultsInAnyOrderOfShapes) {
  for (const int64_t window : {1, 3}) {
    const auto training = captured_like_plain(
        {.options = {.gradient_accumulation_steps = window, .clip_grad_norm = 0.5},
         .middle = [](const at::Tensor& x) { return at::dropout(x, 0.3, true); },
         .set_up = [](Training& t) { add_shapes_at_random(t, 30); },
         .tolerance = 1e-3});
    EXPECT_LT(training->model->calls, 30) << training->warnings;
  }
}

/// The operators that the host calls in a step that has long been captured.
std::vector<std::string> calls_of_a_replay(const TrainerOptions<>& options) {
  const auto model = Training::make_network(std::identity());
  AdamW optimizer(model->parameters(), 0.01);
  auto trainer =
      create_supervised_trainer(model, optimizer, torch::nn::CrossEntropyLoss(), options);
  const torch::data::Example<> batch{torch::randn({5, 6}, device()),
                                     torch::randint(3, {5}).to(device())};
  const auto step = [&] {
    optimizer.param_groups()[0].options().set_lr(optimizer.param_groups()[0].options().get_lr() /
                                                 2);
    trainer.step(batch);
  };
  for (int i = 0; i < 4; ++i) step();
  return calls_in(step);
}

TEST(CudaGraphs, HoldClippingAndTheOptimizerUnderASchedule) {
  std::vector<std::string> calls = calls_of_a_replay(
      {.clip_grad_norm = 1, .capture = true, .keep_gradients = false, .keep_y_pred = false});
  EXPECT_THAT(calls,
              Not(Contains(AnyOf(HasSubstr("_fused_"), HasSubstr("norm"), HasSubstr("item")))));
  // The batch's two tensors and the loss.
  EXPECT_EQ(std::ranges::count(calls, "aten::copy_"), 3) << ::testing::PrintToString(calls);
  // The step and the rate. LibTorch 2.11 also sets the generator for each of the two graphs.
  EXPECT_LE(std::ranges::count(calls, "aten::fill_"), 6);
}

TEST(CudaGraphs, CopyTheirOutputsInOneListForEachType) {
  const std::vector<std::string> calls =
      calls_of_a_replay({.amp_mode = AmpMode::bf16, .capture = true});
  // The loss and the six gradients are float32, and y_pred is not.
  EXPECT_EQ(std::ranges::count(calls, "aten::_foreach_copy_"), 1);
  EXPECT_EQ(std::ranges::count(calls, "aten::copy_"), 3);
}

TEST(CudaGraphs, FollowAMomentumThatChanges) {
  for (const int64_t every : {1, 3}) {
    const int before = stand_in_gpu() != nullptr ? stand_in_gpu()->captures.load() : 0;
    captured_like_plain({.set_up =
                             [&](Training& t) {
                               for (int i = 0; i < 12; ++i) t.add_batch(5);
                               t.trainer.on(events::optimizer_stepped.every(every), [&t] {
                                 auto& options = t.optimizer.param_groups()[0].options();
                                 static_cast<SGDOptions&>(options).momentum() *= 0.9;
                               });
                             },
                         .tolerance = 1e-3});
    if (stand_in_gpu() != nullptr) {
      EXPECT_LE(stand_in_gpu()->captures - before, 3);
    }
  }
}

TEST(CudaGraphs, GiveFloat64WeightsTheirWholeLearningRate) {
  const at::Tensor w =
      torch::zeros({1}, torch::dtype(torch::kDouble).device(device())).requires_grad_();
  auto trainer = create_supervised_trainer(
      [&](const at::Tensor& x) { return x * w; }, SGD({w}, 0.1),
      [](const at::Tensor& terms, const at::Tensor& /*y*/) { return terms.sum(); },
      {.capture = true});
  for (int i = 0; i < 5; ++i) trainer.step({torch::ones({1}, torch::kDouble), torch::ones({1})});
  EXPECT_NEAR(w.item<double>(), -0.5, 1e-14);
}

TEST(CudaGraphs, ResumeExactlyWithATiedWeightAndASchedule) {
  const auto train = [](int64_t epochs, Dict& state, bool capture) {
    torch::manual_seed(0);
    const torch::nn::Linear twice(4, 4);
    torch::nn::Sequential model(twice, torch::nn::Dropout(0.2), torch::nn::Tanh(), twice);
    model->to(device());
    std::vector<torch::data::Example<>> data;
    data.reserve(4);
    for (int i = 0; i < 4; ++i) data.emplace_back(torch::randn({6, 4}), torch::randn({6, 4}));
    AdamW optimizer(model->parameters(), 0.01);
    auto trainer = create_supervised_trainer(model, optimizer, torch::nn::MSELoss(),
                                             {.clip_grad_norm = 0.5, .capture = capture});
    ParamScheduler(optimizer, [](int64_t step) {
      return 0.05 / (1. + static_cast<double>(step));
    }).attach(trainer);
    const at::Tensor sum = torch::zeros_like(twice->weight);
    trainer.on(events::optimizer_stepped, [&] {
      if (trainer.state().epoch == 3) sum.add_(twice->weight.detach());
    });
    if (!state.empty()) {
      trainer.load_state_dict(state);
      load_random_state_dict(state.get<Dict>("of the test"));
    }
    trainer.run(data, {.max_epochs = epochs});
    state = trainer.state_dict();
    state["of the test"] = random_state_dict();
    return sum;
  };
  Dict plain;
  Dict whole;
  Dict broken;
  const at::Tensor expected = train(3, whole, true);
  EXPECT_TRUE(close(expected, train(3, plain, false), 1e-3, 1e-4));
  train(2, broken, true);
  EXPECT_TRUE(close(train(3, broken, true), expected, 0, 0));
}

TEST(CudaGraphs, DrawFromAGeneratorOfTheUsers) {
  at::Generator own = at::globalContext().defaultGenerator(device()).clone();
  expect_replayed(
      {.middle = [&](const at::Tensor& x) { return x + at::empty_like(x).normal_(0, 1, own); },
       .set_up = [&](Training&) { own.set_current_seed(5); }});
}

TEST(CudaGraphs, AFailedCaptureNamesItsFirstErrorAndLeavesDropoutWorking) {
  if (stand_in_gpu() != nullptr) stand_in_gpu()->refuses_captures = true;
  const auto training = captured_like_plain({.middle = [](const at::Tensor& x) {
    const at::Tensor dropped = at::dropout(x, 0.5, true);
    // No operator shows this wait to the tracer.
    if (x.is_cuda()) c10::impl::VirtualGuardImpl(c10::kCUDA).getStream(x.device()).synchronize();
    return dropped;
  }});
  if (stand_in_gpu() != nullptr) stand_in_gpu()->refuses_captures = false;
  EXPECT_THAT(training->warnings,
              ::testing::ContainsRegex("could not capture it: .*not permitted"));
  expect_replayed({.middle = [](const at::Tensor& x) { return at::dropout(x, 0.5, true); }});
}

TEST(CudaGraphs, MakeRoomForAnotherShapeUnlessThatHappensOften) {
  if (stand_in_gpu() == nullptr) GTEST_SKIP() << "it would have to fill the GPU";
  stand_in_gpu()->lacks_room = true;
  const auto rarely = captured_like_plain({.set_up = [](Training& t) { t.add_batch(4); }});
  const auto often = captured_like_plain(
      {.set_up = [](Training& t) { add_shapes_at_random(t, 20); }, .tolerance = 1e-3});
  stand_in_gpu()->lacks_room = false;
  EXPECT_EQ(rarely->model->calls, calls_of(4, 0));
  EXPECT_THAT(rarely->warnings, Not(HasSubstr("capture:")));
  EXPECT_THAT(often->warnings, HasSubstr("the shape changes often"));
}

}  // namespace
}  // namespace firesteel::testing
