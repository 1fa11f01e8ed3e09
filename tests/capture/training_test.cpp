// What keeps working under capture.

#include "tests/capture/training.h"

#include "firesteel/handlers/checkpoint/resume.h"
#include "firesteel/handlers/schedulers/decay.h"
#include "firesteel/train/activation_checkpoint.h"
#include "tests/capture/dump.h"

namespace firesteel::testing {
namespace {

namespace nn = torch::nn;

at::Tensor drop_half(const at::Tensor& x) { return at::dropout(x, 0.5, true); }

/// Calls `change` after the third step.
std::function<void(Training&)> halfway(const std::function<void(Training&)>& change) {
  return [=](Training& t) {
    t.trainer.on(events::iteration_completed.once(3), [&t, change] { change(t); });
  };
}

TEST(Capture, RecordsOnceAndTrainsAlike) {
  expect_replayed({});
  expect_replayed({.options = {.tune_cpu = false}});
}

TEST(Capture, RecordsOnceForEachShape) {
  expect_replayed({.set_up = [](Training& t) { t.add_batch(9); }}, 2, 2);
}

TEST(Capture, TakesBatchesThatAreViews) {
  expect_replayed({.set_up = [](Training& t) {
    const at::Tensor all = torch::randn({15, 12}).to(device());
    t.data[0].data = all.slice(0, 0, 5).slice(1, 0, 12, 2);
    t.data[1].data = all.view({30, 6}).slice(0, 7, 12);
  }});
}

TEST(Capture, DrawsNewDropoutMasks) { expect_replayed({.middle = drop_half}); }

TEST(Capture, FollowsASchedule) {
  expect_replayed({.set_up = [](Training& t) {
    t.trainer.on(events::iteration_started,
                 StepScheduler(t.optimizer, {.step_size = 1, .gamma = 0.5}));
  }});
}

TEST(Capture, ReadsATensorThatChangesInPlace) {
  const at::Tensor factor = torch::ones({}, device());
  expect_replayed({.middle = [&](const at::Tensor& x) { return x * factor; },
                   .set_up =
                       [&](Training& t) {
                         factor.fill_(1);
                         t.trainer.on(events::iteration_completed, [&] { factor.mul_(0.8); });
                       }});
}

TEST(Capture, AccumulatesUnevenBatchesAndClips) {
  expect_replayed(
      {.options = {.gradient_accumulation_steps = 3, .clip_grad_norm = 0.5, .clip_grad_value = 0.1},
       .set_up =
           [](Training& t) {
             t.add_batch(9);
             std::swap(t.data[1], t.data[3]);
           }},
      2, 2);
}

TEST(Capture, WeighsByACountFromTheDeviceEvenOfZero) {
  const auto count = [](const at::Tensor& /*x*/, const at::Tensor& y) {
    return Count(y.ge(0).sum());
  };
  expect_replayed(
      {.options = {.gradient_accumulation_steps = 3, .count = count}, .set_up = [](Training& t) {
         t.data[0].target[0] = -100;
         t.data[1].target.fill_(-100);
       }});
}

TEST(Capture, RunsUnderAutocast) {
  expect_replayed({.options = {.amp_mode = AmpMode::bf16}, .tolerance = 0.05});
}

TEST(Capture, FollowsTheScalerThroughOverflowsAndGrowth) {
  std::vector<double> scales;
  const auto scaler = std::make_shared<GradScaler>(
      GradScalerOptions{.init_scale = 1e10, .backoff_factor = 1e-4, .growth_interval = 2});
  const Dict fresh = scaler->state_dict();
  const auto training =
      captured_like_plain({.options = {.amp_mode = AmpMode::fp16, .scaler = scaler},
                           .set_up =
                               [&](Training& /*training*/) {
                                 scales.push_back(scaler->get_scale());
                                 scaler->load_state_dict(fresh);
                               },
                           .tolerance = 0.01});
  EXPECT_EQ(training->model->calls, calls_of(1));
  EXPECT_EQ(training->trainer.state().skipped_steps, 2);
  EXPECT_NEAR(scales[1], 400, 0.01);
}

TEST(Capture, HandlersSeeAndChangeTheGradients) {
  expect_replayed({.set_up = [](Training& t) {
    t.trainer.on(events::gradients_ready, [&t] { t.model->first->weight.mutable_grad().neg_(); });
  }});
}

TEST(Capture, RecordsAModelOnTheStackOnce) {
  Network model;
  model.middle = std::identity();
  model.to(device());
  auto trainer = create_supervised_trainer(model, SGD(model.parameters(), 0.1),
                                           nn::CrossEntropyLoss(), {.capture = true});
  for (int i = 0; i < 4; ++i) trainer.step({torch::randn({5, 6}), torch::randint(3, {5})});
  EXPECT_EQ(model.calls, calls_of(1, 0));
}

TEST(Capture, RecordsAgainForAnotherMode) {
  expect_replayed({.set_up = halfway([](Training& t) { t.model->norm->eval(); })}, 2, 0);
}

TEST(Capture, RecordsAgainWhenAParameterIsFrozenThawedOrMoved) {
  expect_replayed(
      {.set_up = halfway([](Training& t) { t.model->last->bias.requires_grad_(false); })}, 2, 0);
  expect_replayed(
      {.set_up =
           [](Training& t) {
             t.model->first->weight.requires_grad_(false);
             halfway([](Training& later) { later.model->first->weight.requires_grad_(true); })(t);
           }},
      2, 0);
  expect_replayed({.set_up = halfway([](Training& t) {
                     t.model->last->weight.set_data(t.model->last->weight.detach() * 2);
                   })},
                  2, 0);
}

TEST(Capture, TakesBackABufferThatIsWrittenInInferenceMode) {
  expect_replayed({.set_up = [](Training& t) {
    const at::Tensor mean = t.model->register_buffer("mean", torch::zeros({8}, device()));
    t.model->middle = [mean](const at::Tensor& x) {
      const c10::InferenceMode inference;
      mean.lerp_(x.mean(0), 0.1);
      return x;
    };
  }});
}

TEST(Capture, RecordsAgainWhenALayerIsReplaced) {
  const auto replace = [](Training& t) {
    nn::Linear layer(8, 8);
    layer->to(device());
    const bool is_new = !t.model->named_children().contains("extra");
    is_new ? t.model->register_module("extra", layer) : t.model->replace_module("extra", layer);
    t.model->middle = [layer](const at::Tensor& x) mutable { return layer(x); };
  };
  expect_replayed({.set_up =
                       [&](Training& t) {
                         replace(t);
                         t.trainer.on(events::iteration_completed.once(4), [&] { replace(t); });
                       }},
                  2);
}

TEST(Capture, GivesGradientsToParametersOutsideTheOptimizer) {
  std::vector<at::Tensor> sums;
  expect_replayed({.set_up = [&](Training& t) {
    auto& parameters = t.optimizer.param_groups()[0].params();
    parameters.erase(parameters.begin());
    t.trainer.on(events::completed, [&] { sums.push_back(t.model->first->weight.grad()); });
  }});
  EXPECT_TRUE(close(sums.at(0), sums.at(1), 1e-4, 1e-4));
}

TEST(Capture, GivesGradientsToASecondModel) {
  nn::Linear critic(8, 8);
  critic->to(device());
  std::vector<at::Tensor> gradients;
  const auto take = [&] { gradients.push_back(std::move(critic->weight.mutable_grad())); };
  expect_replayed({.middle = [&](const at::Tensor& x) { return critic(x); },
                   .set_up = [&](Training& t) { t.trainer.on(events::epoch_completed, take); }},
                  2);
  EXPECT_TRUE(close(gradients.at(1), gradients.at(3), 1e-4, 1e-4));
}

TEST(Capture, ReplaysAGradientInTheForwardPass) {
  expect_replayed({.middle = [](const at::Tensor& x) {
    const at::Tensor point = x.detach().requires_grad_(true);
    return torch::autograd::grad({(point * x).sin().sum()}, {point}, {}, true, true)[0];
  }});
}

TEST(Capture, ReplaysManyKindsOfLayers) {
  nn::ModuleList all;
  const auto add = [&](const auto& module) { return all->push_back(module), module; };
  auto lstm = add(nn::LSTM(4, 4));
  auto gru = add(nn::GRU(4, 4));
  auto block =
      add(nn::TransformerEncoderLayer(nn::TransformerEncoderLayerOptions(4, 2).dim_feedforward(6)));
  auto image = add(nn::Sequential(nn::ConvTranspose2d(2, 4, 3), nn::GroupNorm(2, 4), nn::PReLU(),
                                  nn::Dropout2d(0.2), nn::ReflectionPad2d(1), nn::Conv2d(4, 2, 3),
                                  nn::InstanceNorm2d(2), nn::AdaptiveAvgPool2d(2)));
  all->to(device());
  for (const Transform& layer : std::vector<Transform>{
           [&](const at::Tensor& x) { return std::get<0>(gru(std::get<0>(lstm(x)))); },
           [&](const at::Tensor& x) { return block(x); },
           [&](const at::Tensor& x) { return image->forward(x.view({5, 2, 2, 2})); },
           [](const at::Tensor& x) {
             return x.gather(2, x.argsort(int64_t{2})).cumsum(1) + at::randn_like(x);
           }}) {
    const auto training = captured_like_plain(
        {.middle = [&](const at::Tensor& x) { return layer(x.view({5, 2, 4})).reshape({5, 8}); },
         .tolerance = 2e-3});
    EXPECT_LE(training->model->calls, calls_of(2)) << training->warnings;
  }
}

// TorchScript's executor rewrites a function after its first calls, which is no change of the step.
TEST(Capture, ReplaysAScriptModule) {
  const auto train = [](bool capture, int scaled_from = 70) {
    torch::jit::Module model("Scale");
    const at::Tensor weight = torch::ones({3}, torch::device(device()).requires_grad(true));
    model.register_parameter("weight", weight, false);
    model.define(
        "def forward(self, x):\n"
        "  y = torch.tanh(x * self.weight) * 2 + torch.tanh(x * self.weight)\n"
        "  return torch.sigmoid(y.unsqueeze(0).mm(y.unsqueeze(1)).squeeze(0) + y).relu()\n");
    int i = 0;
    const auto scaled = [&](const at::Tensor& y) { return y * (i < scaled_from ? 1 : 2); };
    auto trainer = create_supervised_trainer(model, SGD({weight}, 0.1), nn::MSELoss(),
                                             {.capture = capture, .model_transform = scaled});
    for (; i < 70; ++i) {
      trainer.step({torch::arange(3.) - i % 4, torch::zeros({3})});
      if (i == 30) model.forward({torch::ones({3}, device())});
    }
    return weight;
  };
  const GraphDump dump;
  EXPECT_TRUE(close(train(true), train(false), 1e-3, 1e-4));
  EXPECT_THAT(dump.after("trace"), ::testing::Each(dump.after("trace").at(0)));
  EXPECT_THAT(error_of([&] { train(true, 20); }), ::testing::HasSubstr("was 1, and is now 2"));
}

TEST(Capture, ReplaysCheckpointedActivations) {
  expect_replayed({.middle = [](const at::Tensor& x) {
    return checkpoint_activations([](const at::Tensor& y) { return y.exp().sin(); }, x);
  }});
}

TEST(Capture, AResumedRunHasTheSameBits) {
  const TrainerOptions<> options{
      .gradient_accumulation_steps = 2, .tail = Tail::carry, .capture = true};
  Training whole(options, drop_half);
  whole.run(3);
  const TemporaryFolder folder;
  for (const int64_t epochs : {1, 3}) {
    Training part(options, drop_half);
    save_and_resume(part.trainer, folder.path(), {.quiet = true});
    part.run(epochs);
    if (epochs == 1) continue;
    whole.outputs.erase(whole.outputs.begin(), whole.outputs.begin() + 3);
    expect_same_training(part, whole, 0);
  }
}

TEST(Capture, ServesAnOptimizerThatTakesAClosure) {
  const auto train = [](bool capture) {
    const auto model = Training::make_network(std::identity());
    auto trainer = create_supervised_trainer(
        model,
        torch::optim::LBFGS(model->parameters(), torch::optim::LBFGSOptions(0.1).max_iter(3)),
        nn::CrossEntropyLoss(), {.capture = capture});
    trainer.step({torch::randn({5, 6}), torch::randint(3, {5})});
    return model;
  };
  const auto captured = train(true);
  EXPECT_EQ(captured->calls, calls_of(1, 0));
  EXPECT_TRUE(close(captured->last->weight, train(false)->last->weight, 1e-3, 1e-4));
}

TEST(Capture, TakesAndGivesTuplesWithNumbers) {
  using Pair = std::tuple<at::Tensor, at::Tensor>;
  using Batch = std::pair<std::tuple<at::Tensor, double>, at::Tensor>;
  const at::Tensor weight = torch::ones({}, torch::device(device()).requires_grad(true));
  int calls = 0;
  auto trainer = create_supervised_trainer<Batch>(
      [&](const at::Tensor& x, double factor) { return ++calls, Pair(x * weight, x * factor); },
      SGD({weight}, 0.5),
      [](const Pair& out, const at::Tensor& /*y*/) {
        return (std::get<0>(out) * std::get<1>(out)).sum();
      },
      TrainerOptions{.capture = true,
                     .output_transform = [](const auto& /*x*/, const auto& /*y*/, const Pair& out,
                                            const auto& /*loss*/) { return std::get<1>(out); }});
  for (const auto& [x, factor] : {std::pair(1., 2.), {0., 2.}, {2., 3.}, {3., 2.}}) {
    trainer.step({{torch::full({1}, x), factor}, torch::zeros({1})});
    EXPECT_EQ(trainer.state().output.item<double>(), x * factor);
  }
  EXPECT_EQ(calls, calls_of(2, 0));
  EXPECT_EQ(weight.item<double>(), 1 - 0.5 * (2 + 12 + 18));
}

TEST(TunedSettings, DropTheGradientsAndThePrediction) {
  Training plain({});
  plain.run();
  EXPECT_TRUE(plain.model->last->weight.grad().defined());
  for (const bool capture : {false, true}) {
    Training lean({.capture = capture, .keep_gradients = false, .keep_y_pred = false});
    lean.trainer.on(events::optimizer_stepped,
                    [&] { EXPECT_TRUE(lean.model->last->weight.grad().defined()); });
    lean.run();
    EXPECT_FALSE(lean.model->last->weight.grad().defined());
    EXPECT_FALSE(lean.outputs.at(5).y_pred.defined());
    EXPECT_TRUE(close(lean.outputs[5].loss, plain.outputs[5].loss, 1e-4));
  }
}

TEST(TunedSettings, ChannelsLastTrainsAlike) {
  const auto train = [](const TrainerOptions<>& options) {
    torch::manual_seed(0);
    nn::Sequential model(nn::Conv2d(nn::Conv2dOptions(1, 16, 3).padding(1)), nn::BatchNorm2d(16),
                         nn::ReLU(), nn::MaxPool2d(2), nn::Flatten(), nn::Linear(144, 3));
    model->to(device());
    const std::vector<torch::data::Example<>> data{
        {torch::randn({4, 1, 6, 6}), torch::randint(3, {4})}};
    create_supervised_trainer(model, SGD(model->parameters(), 0.05), nn::CrossEntropyLoss(),
                              options)
        .run(data, {.max_epochs = 3});
    return std::vector{model->parameters()[0], model->buffers()[0], model->buffers()[1]};
  };
  const auto plain = train({.tune_cpu = false});
  for (const bool capture : {false, true}) {
    const auto turned = train({.capture = capture, .channels_last = true});
    EXPECT_EQ(turned[0].stride(1), device().is_xla() ? 9 : 1);
    for (size_t i = 0; i < plain.size(); ++i) EXPECT_TRUE(close(turned[i], plain[i], 1e-3, 1e-4));
  }
}

}  // namespace
}  // namespace firesteel::testing
