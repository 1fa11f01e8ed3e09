// A step that changes after it was recorded, and steps whose cost or gradients are unusual.

#include <torch/csrc/autograd/autograd.h>

#include "firesteel/handlers/checkpoint/resume.h"
#include "firesteel/handlers/lr_finder.h"
#include "tests/capture/dump.h"
#include "tests/capture/training.h"

namespace firesteel::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

/// A trainer whose loss is whatever `value` gives.
struct Constant {
  explicit Constant(const std::function<at::Tensor()>& value)
      : trainer(create_supervised_trainer(
            [this](const at::Tensor& x) { return ++calls, x * weight; }, optimizer,
            [value](const at::Tensor& y_pred, const at::Tensor& /*y*/) {
              return y_pred.sum() * 0 + value();
            },
            {.capture = true})) {
    trainer.on(events::epoch_completed,
               [this] { losses.push_back(trainer.state().output.loss.item<double>()); });
  }

  void run(int64_t epochs, size_t steps) {
    const std::vector<torch::data::Example<>> data(steps, {torch::ones({1}), torch::ones({1})});
    ::testing::internal::CaptureStderr();
    error = error_of([&] { trainer.run(data, {.max_epochs = epochs}); });
    warnings = ::testing::internal::GetCapturedStderr();
  }

  at::Tensor weight = torch::ones({1}, torch::device(device()).requires_grad(true));
  SGD optimizer{std::vector{weight}, 0.1};
  SupervisedEngine trainer;
  std::vector<double> losses;
  int calls = 0;
  std::string error;
  std::string warnings;
};

void expect_counting(const at::Tensor& k, const std::function<void()>& add_one) {
  Constant training([&] { return k; });
  training.trainer.on(events::epoch_completed, add_one);
  training.run(6, 2);
  EXPECT_THAT(training.losses, ElementsAre(1, 2, 3, 4, 5, 6)) << training.error;
  EXPECT_EQ(training.calls, calls_of(6, 0));
  EXPECT_THAT(training.warnings, Not(HasSubstr("capture:")));
}

TEST(Changes, ATensorThatGetsOtherData) {
  const at::Tensor k = torch::ones({}, device());
  expect_counting(k, [&] { k.set_data(k + 1); });
}

TEST(Changes, ATensorThatIsReplacedWhileTheOldOneLives) {
  at::Tensor k = torch::ones({}, device());
  std::vector<at::Tensor> old;
  expect_counting(k, [&] { old.push_back(std::exchange(k, k + 1)); });
}

TEST(Changes, ANumberThatAHandlerSetsBetweenEpochs) {
  double k = 1;
  Constant training([&] { return torch::full({}, k, device()); });
  training.trainer.on(events::epoch_completed, [&] { ++k; });
  training.run(7, 3);
  EXPECT_THAT(training.losses, ElementsAre(1, 2, 3, 4, 5, 6, 7)) << training.error;
  EXPECT_EQ(training.calls, calls_of(7, 0) + 1);
}

TEST(Changes, OneThatIsFoundLateIsTakenAndReported) {
  double k = 1;
  Constant training([&] { return torch::full({}, k, device()); });
  training.trainer.on(events::epoch_completed.once(5), [&] { k = 2; });
  training.run(8, 1);
  EXPECT_EQ(training.losses.at(7), 2);
  EXPECT_THAT(training.warnings, HasSubstr("'fill_value' of full was 1., and is now 2."));
  EXPECT_THAT(training.warnings, HasSubstr("The last 3 epochs were not checked"));
}

TEST(Changes, OneBetweenRunsOrAfterATrial) {
  double k = 1;
  Constant training([&] { return torch::full({}, k, device()); });
  training.run(5, 1);
  k = 2;
  training.run(6, 1);
  EXPECT_EQ(training.losses.at(5), 2);

  Constant searched([&] { return torch::full({}, k, device()); });
  const std::vector<torch::data::Example<>> data(1, {torch::ones({1}), torch::ones({1})});
  FastaiLRFinder({.num_iter = 20}).run(searched.trainer, searched.optimizer, data);
  searched.losses.clear();
  searched.trainer.on(events::epoch_completed, [&] { ++k; });
  searched.run(3, 1);
  EXPECT_THAT(searched.losses, ElementsAre(2, 3, 4)) << searched.error;
}

TEST(Changes, OneThatOnlyTheLastBatchShows) {
  double factor = 1;
  expect_replayed({.middle = [&](const at::Tensor& x) { return x.size(0) == 5 ? x : x * factor; },
                   .set_up =
                       [&](Training& t) {
                         factor = 1;
                         t.add_batch(3);
                         t.trainer.on(events::epoch_completed, [&] { factor = 3; });
                       }},
                  3);
}

TEST(Changes, AFirstCallThatDoesMoreIsNoErrorIfItsReplaysWereRight) {
  const at::Tensor table = torch::zeros({}, device());
  int calls = 0;
  Constant filled([&] { return calls++ == 0 ? table.fill_(7) : table; });
  filled.run(1, 40);
  EXPECT_THAT(filled.losses, ElementsAre(7)) << filled.error;
  EXPECT_LT(filled.calls, 8);

  calls = 0;
  Constant counted([&] { return calls++ == 0 ? table.add_(1) : table; });
  counted.run(1, 40);
  // A CUDA graph holds the second call, which shows the difference at once.
  if (replays_cuda_graphs()) {
    EXPECT_THAT(counted.losses, ElementsAre(7 + 1)) << counted.error;
  } else {
    EXPECT_THAT(counted.error, HasSubstr("it called add_.Scalar"));
  }
}

TEST(Changes, ALaterReadOnTheHostEndsCaptureIfTheReplaysWereRight) {
  const at::Tensor k = torch::full({}, 2., device());
  int calls = 0;
  Constant logged([&] { return calls++ > 0 && k.item<double>() < 0 ? -k : k; });
  logged.run(1, 20);
  EXPECT_THAT(logged.losses, ElementsAre(2)) << logged.error;
  EXPECT_THAT(logged.warnings, HasSubstr("runs uncaptured"));

  calls = 0;
  Constant changed([&] { return calls++ > 0 && k.item<double>() > 0 ? -k : k; });
  changed.run(1, 20);
  if (replays_cuda_graphs()) {
    EXPECT_THAT(changed.losses, ElementsAre(-2)) << changed.error;
  } else {
    EXPECT_THAT(changed.error, HasSubstr("now it reads a tensor's value on the host"));
  }
}

TEST(Changes, OneWithinAnEpochIsAnError) {
  double k = 1;
  Constant training([&] { return torch::ones({}, device()) * k; });
  training.trainer.on(events::iteration_completed.once(5), [&] { k = 0.25; });
  training.run(1, 40);
  EXPECT_THAT(training.error, HasSubstr("iteration 16"));
  EXPECT_THAT(training.error, HasSubstr("'other' of mul.Scalar was 1., and is now 0.25"));
}

TEST(Changes, ALongRunIsTracedInUnderOneStepOfAHundred) {
  at::Tensor k = torch::ones({}, device());
  Constant training([&] { return k; });
  training.run(20, 100);
  EXPECT_EQ(training.losses.size(), 20U) << training.error;
  // Epochs 2, 3, 4, 8 and 16, and steps 16, 64, 256 and 1,024.
  EXPECT_EQ(training.calls, calls_of(1, 9));
}

TEST(Changes, ATensorOnTheHostIsReadAnew) {
  const at::Tensor k = torch::ones({});
  Constant training([&] { return torch::ones({}, device()) * k; });
  training.trainer.on(events::epoch_completed, [&] { k.add_(1); });
  training.run(6, 1);
  EXPECT_THAT(training.losses, ElementsAre(1, 2, 3, 4, 5, 6)) << training.error;
}

TEST(Changes, ACheckThatRunsOutOfMemoryIsLeftOut) {
  int calls = 0;
  const auto training = captured_like_plain({.middle = [&](const at::Tensor& x) {
    at::Tensor y = at::dropout(x, 0.5, true);
    TORCH_CHECK_WITH(OutOfMemoryError, ++calls != calls_of(1), "as a full device says");
    return y;
  }});
  EXPECT_EQ(training->model->calls, calls_of(1));
}

/// Minimizes mean((x w)^2) + 3 |w|^2 over two batches, of which the penalty has its own `backward`.
at::Tensor trained_with_penalty(const TrainerOptions<>& options, int* calls) {
  const at::Tensor weight = torch::tensor({1.F, -2.F}, torch::device(device()).requires_grad(true));
  const auto loss = [&](const at::Tensor& y_pred, const at::Tensor& /*y*/) {
    ++*calls;
    (3 * weight.square().sum()).backward();
    return y_pred.square().mean();
  };
  const std::vector<torch::data::Example<>> data(4, {torch::ones({1, 2}), torch::ones({1})});
  create_supervised_trainer([&](const at::Tensor& x) { return x * weight; }, SGD({weight}, 0.1),
                            loss, options)
      .run(data);
  return weight.detach();
}

TEST(Penalty, WithABackwardOfItsOwnCountsAsPartOfTheLoss) {
  // The gradient is w + 6 w, so each step multiplies w by 1 - 0.1 * 7.
  const at::Tensor start = torch::tensor({1.F, -2.F});
  for (const int64_t window : {1, 2}) {
    for (TrainerOptions<> options :
         std::vector<TrainerOptions<>>{{}, {.capture = true}, {.check_capture = true}}) {
      options.gradient_accumulation_steps = window;
      int calls = 0;
      EXPECT_TRUE(close(trained_with_penalty(options, &calls),
                        start * std::pow(0.3, window == 1 ? 4 : 2), 1e-4));
      if (options.capture) {
        EXPECT_EQ(calls, calls_of(1, 0));
      }
    }
  }
}

// The first step calls this loss twice, to find that it would broadcast.
TEST(Changes, AFirstStepThatAlignsItsTargetsIsNotRepeated) {
  const at::Tensor weight = torch::ones({1, 1}, torch::device(device()).requires_grad(true));
  const at::Tensor losses_made = torch::zeros({}, device());
  int calls = 0;
  const auto loss = [&](const at::Tensor& y_pred, const at::Tensor& y) {
    losses_made.add_(1);
    return at::mse_loss(y_pred, y);
  };
  const std::vector<torch::data::Example<>> data(20, {torch::ones({3, 1}), torch::zeros({3})});
  create_supervised_trainer([&](const at::Tensor& x) { return ++calls, x.mm(weight); },
                            SGD({weight}, 0.1), loss, {.capture = true})
      .run(data);
  EXPECT_EQ(calls, calls_of(2));
  EXPECT_EQ(losses_made.item<double>(), replays_cuda_graphs() ? 20 : 21);
}

TEST(Uncaptured, OneHotIsNamed) {
  if (!device().is_cpu()) GTEST_SKIP() << "one_hot reads its labels only on the CPU";
  const auto training = captured_like_plain(
      {.middle = [](const at::Tensor& x) { return x * at::one_hot(x.argmax(1), 8); }});
  EXPECT_THAT(training->warnings, ::testing::ContainsRegex("uncaptured[^\n]*one_hot"));
}

void use_sizes(Training& training, int64_t count) {
  training.optimizer.param_groups()[0].options().set_lr(1e-3);
  training.data.clear();
  for (int64_t size = 0; size < count; ++size) training.add_batch(6 + size);
}

TEST(ManyShapes, ThatComeAFewTimesAreMostlyNotRecorded) {
  if (device().is_xla()) GTEST_SKIP() << "each shape would be compiled";
  const GraphDump dump;
  const auto training = captured_like_plain({.set_up = [](Training& t) { use_sizes(t, 60); }});
  EXPECT_EQ(dump.after().size(), 1U);
  EXPECT_THAT(training->warnings, HasSubstr("give the batches fewer shapes"));
}

TEST(ManyShapes, ThatKeepComingAreAllRecordedInTheEnd) {
  if (device().is_xla()) GTEST_SKIP() << "each shape would be compiled";
  Training training({.capture = true});
  use_sizes(training, 12);
  int calls = 0;
  training.trainer.on(events::epoch_completed.once(40), [&] { calls = training.model->calls; });
  training.run(50);
  EXPECT_EQ(training.outputs.size(), 600U);
  EXPECT_EQ(training.model->calls, calls);
}

TEST(ManyShapes, ResumeWithTheSameBits) {
  if (device().is_xla()) GTEST_SKIP() << "each shape would be compiled";
  Training whole({.capture = true});
  use_sizes(whole, 12);
  whole.run(16);
  const TemporaryFolder folder;
  for (const int64_t epochs : {10, 16}) {
    Training part({.capture = true});
    use_sizes(part, 12);
    save_and_resume(part.trainer, folder.path(), {.quiet = true});
    part.run(epochs);
    if (epochs == 10) continue;
    whole.outputs.erase(whole.outputs.begin(), whole.outputs.begin() + 120);
    expect_same_training(part, whole, 0);
  }
}

}  // namespace
}  // namespace firesteel::testing
