// Steps that cannot be replayed, and steps that break what capture assumes.

#include "firesteel/devices/device.h"
#include "firesteel/devices/properties.h"
#include "firesteel/train/activation_checkpoint.h"
#include "tests/capture/training.h"

namespace firesteel::testing {
namespace {

using ::testing::HasSubstr;

void expect_uncaptured(const Variation& variation, const std::string& reason) {
  const auto training = captured_like_plain(variation);
  EXPECT_GE(training->model->calls, 6);
  const std::string& said = training->warnings;
  EXPECT_THAT(said, ::testing::ContainsRegex("runs uncaptured, because [^\n]*" + reason));
  EXPECT_EQ(said.find("uncaptured"), said.rfind("uncaptured"));
}

TEST(Uncaptured, AStepThatReadsAValue) {
  expect_uncaptured({.middle = [](const at::Tensor& x) { return x * x.max().item<double>(); }},
                    "on the host");
  expect_uncaptured({.middle = [](const at::Tensor& x) { return x.equal(x.abs()) ? x : -x; }},
                    "on the host");
}

TEST(Uncaptured, AStepThatReadsAValueInItsBackwardPass) {
  expect_uncaptured(
      {.middle =
           [](const at::Tensor& x) {
             x.register_hook([](const at::Tensor& g) { return g / g.norm().item<double>(); });
             return x;
           }},
      "on the host");
}

TEST(Uncaptured, AStepThatTakesAPointer) {
  expect_uncaptured({.middle = [](const at::Tensor& x) { return x * *x.cpu().data_ptr<float>(); }},
                    "(on the host|another device)");
}

TEST(Uncaptured, AStepWhoseShapesDependOnTheData) {
  expect_uncaptured(
      {.middle = [](const at::Tensor& x) { return x * x.masked_select(x > 0).mean(); }},
      "(depends on the data|on the host|CPU)");
}

TEST(Uncaptured, AStepThatKeepsATensorForTheNext) {
  at::Tensor last;
  const Variation recurrent{
      .middle = [&](const at::Tensor& x) { return x + std::exchange(last, x.detach()); },
      .set_up = [&](Training&) { last = torch::zeros({5, 8}, device()); }};
  expect_uncaptured(recurrent, "keeps a tensor");
}

TEST(Uncaptured, ABatchThatNeedsAGradient) {
  expect_uncaptured({.set_up = [](Training& t) { t.data[0].data.requires_grad_(true); }},
                    "requires a gradient");
}

TEST(Uncaptured, AStepThatChangesItsBatch) {
  expect_uncaptured(
      {.set_up =
           [](Training& t) { t.model->before = [](const at::Tensor& x) { return x.mul_(0.5); }; }},
      "changes its batch in place");
}

TEST(CaptureLimits, ACacheThatTheFirstCallFillsIsNoObstacle) {
  at::Tensor table;
  const auto training = captured_like_plain({.middle =
                                                 [&](const at::Tensor& x) {
                                                   if (!table.defined())
                                                     table = at::arange(8, x.options()).cos();
                                                   return x * table;
                                                 },
                                             .set_up = [&](Training&) { table.reset(); }});
  EXPECT_LE(training->model->calls, calls_of(2));
}

TEST(CaptureLimits, ATensorThatIsReplacedIsNoticed) {
  at::Tensor factor;
  expect_replayed({.middle = [&](const at::Tensor& x) { return x * factor; },
                   .set_up =
                       [&](Training& t) {
                         factor = torch::ones({8}, device());
                         t.trainer.on(events::epoch_completed, [&] { factor = factor * 0.5; });
                       }},
                  2, 0);
}

TEST(CaptureLimits, ConstantsMadeInTheStepAreRight) {
  const Variation constants{.middle = [](const at::Tensor& x) {
    at::Tensor sum = torch::tensor({1.F, 2.F, 3.F, 4.F, 5.F, 6.F, 7.F, 8.F}, x.device());
    at::Tensor factor = at::scalar_tensor(0.5, x.device());
    return x * factor.mul_(0.9) + sum.mul_(0.1);
  }};
  device().is_cuda() ? expect_uncaptured(constants, "another device") : expect_replayed(constants);
}

TEST(CaptureLimits, CheckpointedDropoutIsRight) {
  const Variation dropping{.middle = [](const at::Tensor& x) {
    const auto drop = [](const at::Tensor& y) { return at::dropout(y, 0.5, true); };
    return drop(checkpoint_activations(drop, x));
  }};
  replays_cuda_graphs() ? expect_uncaptured(dropping, "rewinds") : expect_replayed(dropping);
}

TEST(CaptureLimits, CheckpointedBatchNormIsRight) {
  expect_replayed({.set_up = [](Training& t) {
    t.model->middle = [norm = t.model->norm](const at::Tensor& x) {
      return checkpoint_activations(norm, x);
    };
  }});
}

TEST(CaptureLimits, AFourierTransformIsRight) {
  const Variation spectrum{.middle = [](const at::Tensor& x) {
    return at::view_as_real(at::fft_rfft(x)).flatten(1).slice(1, 0, 8) * 0.3;
  }};
  // XLA does not lower all of its backward pass.
  device().is_xla() ? expect_uncaptured(spectrum, "runs on the CPU") : expect_replayed(spectrum);
}

TEST(Capture, IsSharedByXlaReplicas) {
  if (!device().is_xla() || std::ranges::count_if(devices(), &c10::Device::is_xla) < 2) {
    GTEST_SKIP() << "it needs two XLA devices";
  }
  const auto training = captured_like_plain({.options = {.replicas = 2}, .set_up = [](Training& t) {
                                               t.data.clear();
                                               for (int i = 0; i < 3; ++i) t.add_batch(6);
                                             }});
  EXPECT_EQ(training->model->calls, calls_of(1));
}

TEST(CaptureLimits, ABadTargetIsAnErrorInAReplayToo) {
  if (device().is_cuda()) GTEST_SKIP() << "a failed assertion ends CUDA for the process";
  Training training({.capture = true});
  training.data[1].target[2] = 3;
  training.run(1);
  EXPECT_THAT(training.error, ::testing::ContainsRegex("[Tt]arget"));
  EXPECT_EQ(training.model->calls, calls_of(1, 0));
}

TEST(CaptureLimits, ALossWithNoGradientIsAnError) {
  Training training(
      {.capture = true, .model_transform = [](const at::Tensor& y) { return y.detach(); }});
  training.run();
  EXPECT_THAT(training.error, HasSubstr("depends on a trainable parameter"));
}

TEST(CheckedCapture, PassesASoundStepAndChangesNothing) {
  const auto training =
      captured_like_plain({.options = {.check_capture = true}, .middle = [](const at::Tensor& x) {
                             return at::dropout(x, 0.5, true);
                           }});
  EXPECT_EQ(training->model->calls, calls_of(1, 0) + 5);
}

TEST(CheckedCapture, FindsANumberThatChanges) {
  double factor = 1;
  Training training({.check_capture = true}, [&](const at::Tensor& x) { return x * factor; });
  training.trainer.on(events::epoch_completed, [&] { factor = 0.5; });
  training.run();
  EXPECT_THAT(training.error, HasSubstr("iteration 4"));
  EXPECT_THAT(training.error, HasSubstr("differ in the loss"));
}

TEST(CheckedCapture, FindsADifferenceInTheBackwardPassAlone) {
  double factor = 1;
  Training training({.check_capture = true}, [&](const at::Tensor& x) {
    x.register_hook([&](const at::Tensor& gradient) { return gradient * factor++; });
    return x;
  });
  training.run();
  EXPECT_THAT(training.error, HasSubstr("differ in the gradient of 'first.weight'"));
}

TEST(CheckedCapture, FindsADifferenceInABufferAlone) {
  Training training({.check_capture = true});
  training.trainer.on(events::epoch_completed,
                      [&] { training.model->norm->options.momentum(0.9); });
  training.run();
  EXPECT_THAT(training.error, HasSubstr("differ in 'norm.running_"));
}

}  // namespace
}  // namespace firesteel::testing
