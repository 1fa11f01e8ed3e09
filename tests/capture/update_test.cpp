// The optimizer and clipping inside a step's graph. The expected weights are those of LibTorch's
// own optimizers in a plain loop on the CPU.

#include "firesteel/devices/device.h"
#include "tests/capture/dump.h"
#include "tests/capture/training.h"

namespace firesteel::testing {
namespace {

namespace optim = torch::optim;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

// On CUDA the update is a graph of its own, which no trace shows.
bool updates_in_graph() { return !replays_cuda_graphs(); }

auto has_update() { return HasSubstr("\nupdate:\n"); }

/// `retune` changes the options after each step. Returns how many graphs were compiled.
template <class Fused, class Plain, class Options>
size_t expect_like_plain_loop(const Options& options, const std::function<void(Options&)>& retune) {
  const auto make = [&]<class Optimizer>(c10::Device where, std::type_identity<Optimizer>) {
    torch::manual_seed(0);
    torch::nn::Sequential model(torch::nn::Linear(4, 5), torch::nn::Tanh(),
                                torch::nn::Linear(5, 2));
    model->to(where);
    const std::vector<optim::OptimizerParamGroup> groups{model[0]->parameters(),
                                                         model[2]->parameters()};
    return std::pair(model, std::make_shared<Optimizer>(groups, options));
  };
  const auto retune_last = [&](optim::Optimizer& optimizer) {
    retune(static_cast<Options&>(optimizer.param_groups()[1].options()));
  };
  auto [plain, plain_optimizer] = make(c10::kCPU, std::type_identity<Plain>());
  auto [model, optimizer] = make(device(), std::type_identity<Fused>());
  const GraphDump dump;
  auto trainer = create_supervised_trainer(
      model, optimizer, torch::nn::MSELoss(),
      {.clip_grad_norm = 0.5, .clip_grad_value = 0.1, .capture = true, .keep_gradients = false});
  for (int step = 0; step < 6; ++step) {
    const torch::data::Example<> batch{torch::randn({3, 4}), torch::randn({3, 2})};
    plain_optimizer->zero_grad();
    torch::mse_loss(plain->forward(batch.data), batch.target).backward();
    torch::nn::utils::clip_grad_norm_(plain->parameters(), 0.5);
    torch::nn::utils::clip_grad_value_(plain->parameters(), 0.1);
    plain_optimizer->step();
    trainer.step(batch);
    retune_last(*plain_optimizer);
    retune_last(*optimizer);
  }
  for (size_t i = 0; i < 4; ++i) {
    EXPECT_TRUE(close(model->parameters()[i], plain->parameters()[i], 1e-4, 1e-5)) << i;
  }
  EXPECT_EQ(trainer.state().optimizer_steps, 6);
  const std::vector<std::string> graphs = dump.after();
  if (!updates_in_graph()) return 1;
  EXPECT_THAT(graphs.back(), has_update());
  EXPECT_THAT(graphs.back(), HasSubstr("_foreach_clamp_max_"));
  EXPECT_THAT(graphs.back(), ::testing::EndsWith("None, None, None, None\n"));
  return graphs.size();
}

template <class Options>
void retune_adam(Options& it) {
  it.lr(it.lr() * 0.7).eps(it.eps() * 3).weight_decay(it.weight_decay() * 1.5);
  it.betas({std::get<0>(it.betas()) * 0.9, std::get<1>(it.betas()) * 0.9});
}

TEST(Update, TakesEveryRateOfAdamWAsAnInput) {
  const int64_t programs = xla_report().compiles + xla_report().cache_hits;
  EXPECT_EQ((expect_like_plain_loop<AdamW, optim::AdamW, AdamWOptions>(
                AdamWOptions(0.1).eps(1e-3).weight_decay(0.1), retune_adam<AdamWOptions>)),
            1U);
  // One program is the trainer's check of the first weights.
  EXPECT_LE(xla_report().compiles + xla_report().cache_hits - programs, 2);
}

TEST(Update, TakesEveryRateOfTheOthersAsAnInput) {
  for (const bool amsgrad : {false, true}) {
    EXPECT_EQ((expect_like_plain_loop<Adam, optim::Adam, AdamOptions>(
                  AdamOptions(0.1).eps(1e-3).weight_decay(0.1).amsgrad(amsgrad),
                  retune_adam<AdamOptions>)),
              1U);
  }
  EXPECT_EQ(
      (expect_like_plain_loop<SGD, optim::SGD, SGDOptions>(
          SGDOptions(0.3).momentum(0.9).nesterov(true).weight_decay(0.1),
          [](SGDOptions& it) {
            it.lr(it.lr() / 2).momentum(it.momentum() / 2).weight_decay(it.weight_decay() * 2);
          })),
      1U);
  EXPECT_EQ((expect_like_plain_loop<Adagrad, optim::Adagrad, AdagradOptions>(
                AdagradOptions(0.1).lr_decay(0.1).initial_accumulator_value(0.2),
                [](AdagradOptions& it) { it.lr(it.lr() * 2).lr_decay(it.lr_decay() * 3); })),
            1U);
}

TEST(Update, IsTracedAgainWhenItsFormChanges) {
  const size_t expected = updates_in_graph() ? 2 : 1;
  EXPECT_EQ((expect_like_plain_loop<SGD, optim::SGD, SGDOptions>(
                SGDOptions(0.3).momentum(0.9).dampening(0.5),
                [](SGDOptions& it) { it.dampening(it.dampening() / 2); })),
            expected);
  EXPECT_EQ((expect_like_plain_loop<Adam, optim::Adam, AdamOptions>(
                AdamOptions(0.1).eps(1e-3), [](AdamOptions& it) { it.weight_decay(0.5); })),
            expected);
}

TEST(Update, IsCutOffWhileAHandlerNeedsTheGradients) {
  const GraphDump dump;
  const auto training =
      captured_like_plain({.options = {.clip_grad_norm = 0.3}, .set_up = [](Training& t) {
                             t.trainer.on(events::iteration_completed.once(2), [&t] {
                               t.trainer.on(events::gradients_ready,
                                            [&t] { t.model->last->bias.mutable_grad().add_(1); });
                             });
                           }});
  EXPECT_EQ(training->model->calls, calls_of(1));
  if (!updates_in_graph()) return;
  EXPECT_THAT(dump.after("trace"), ElementsAre(has_update(), has_update()));
  EXPECT_THAT(dump.after("cut_before_update"), ElementsAre(has_update(), Not(has_update())));
}

TEST(Update, IsLeftToAnOptimizerOfTheUsers) {
  struct Counting : SGD {
    using SGD::SGD;
    at::Tensor step(LossClosure closure) override { return ++steps, SGD::step(closure); }
    int steps = 0;
  };
  const auto model = Training::make_network(std::identity());
  Counting optimizer(model->parameters(), 0.1);
  const GraphDump dump;
  auto trainer =
      create_supervised_trainer(model, optimizer, torch::nn::CrossEntropyLoss(), {.capture = true});
  for (int i = 0; i < 3; ++i) trainer.step({torch::randn({5, 6}), torch::randint(3, {5})});
  EXPECT_EQ(optimizer.steps, 3);
  EXPECT_THAT(dump.after(), ElementsAre(Not(has_update())));
}

TEST(Update, LeavesTheClippedGradientsAndFollowsALoadedState) {
  std::vector<at::Tensor> gradients;
  const auto training = captured_like_plain(
      {.options = {.clip_grad_norm = 0.1}, .set_up = [&](Training& t) {
         t.trainer.on(events::iteration_completed.once(2), [&] {
           // The old momentum lives on, so only its address tells that it was replaced.
           auto& state = *t.optimizer.state().at(t.model->last->bias.unsafeGetTensorImpl());
           at::Tensor& momentum = static_cast<optim::SGDParamState&>(state).momentum_buffer();
           gradients.push_back(std::exchange(momentum, torch::ones_like(momentum)));
         });
         t.trainer.on(events::completed,
                      [&] { gradients.push_back(t.model->last->weight.grad()); });
       }});
  EXPECT_TRUE(close(gradients.at(1), gradients.at(3), 1e-3, 1e-5));
  EXPECT_LE(training->model->calls, calls_of(2));
}

TEST(Update, DoesNotChangeAPredictionThatIsAWeight) {
  at::Tensor weight = torch::ones({2}, torch::device(device()).requires_grad(true));
  auto trainer =
      create_supervised_trainer([&](const at::Tensor& /*x*/) { return weight; },
                                SGD({weight}, 0.25), torch::nn::MSELoss(), {.capture = true});
  for (const double expected : {1., 0.75, 0.5625}) {
    trainer.step({torch::ones({2}), torch::zeros({2})});
    EXPECT_TRUE(close(trainer.state().output.y_pred, torch::full({2}, expected)));
  }
}

TEST(Update, IsOneProgramForEachOfManyStepsInAnIteration) {
  if (!device().is_xla()) GTEST_SKIP() << "only XLA has programs";
  const auto model = Training::make_network(std::identity());
  const auto step = supervised_training_step(model, AdamW(model->parameters(), 0.01),
                                             torch::nn::CrossEntropyLoss(), {.capture = true});
  const torch::data::Example<> batch{torch::randn({7, 6}).to(device()),
                                     torch::randint(3, {7}).to(device())};
  auto engine = make_engine<int>([&](EngineBase& self, int /*round*/) {
    for (int i = 0; i < 32; ++i) step(self, batch);
    return 0;
  });
  wait(device());
  const XlaReport before = xla_report();
  engine.run(std::vector{0});
  const XlaReport after = xla_report();
  // One more is the trainer's check of the weights.
  EXPECT_EQ(after.executions - before.executions, 33);
  EXPECT_LE(after.compiles + after.cache_hits - before.compiles - before.cache_hits, 2);
}

}  // namespace
}  // namespace firesteel::testing
