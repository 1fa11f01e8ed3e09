#pragma once

#include <torch/torch.h>

#include "firesteel/optim/fused.h"
#include "firesteel/train/trainer.h"
#include "tests/support/stand_in_gpu.h"

namespace firesteel::testing {

using Transform = std::function<at::Tensor(const at::Tensor&)>;

/// `before`, linear, batch norm, tanh, `middle`, linear.
struct Network : torch::nn::Module {
  at::Tensor forward(const at::Tensor& x) {
    ++calls;
    return last(middle(norm(first(before(x))).tanh()));
  }

  torch::nn::Linear first = register_module("first", torch::nn::Linear(6, 8));
  torch::nn::BatchNorm1d norm = register_module("norm", torch::nn::BatchNorm1d(8));
  torch::nn::Linear last = register_module("last", torch::nn::Linear(8, 3));
  Transform before = std::identity();
  Transform middle;
  int calls = 0;
};

/// The same network, data and random numbers each time.
struct Training {
  explicit Training(const TrainerOptions<>& options, Transform middle = std::identity())
      : model(make_network(std::move(middle))),
        optimizer(model->parameters(), SGDOptions(0.1).momentum(0.9)),
        trainer(
            create_supervised_trainer(model, optimizer, torch::nn::CrossEntropyLoss(), options)) {
    for (int i = 0; i < 3; ++i) add_batch(5);
    trainer.on(events::iteration_completed, [this] { outputs.push_back(trainer.state().output); });
  }

  static std::shared_ptr<Network> make_network(Transform middle) {
    torch::manual_seed(0);
    auto model = std::make_shared<Network>();
    model->middle = std::move(middle);
    model->to(device());
    return model;
  }

  void add_batch(int64_t size) {
    data.emplace_back(torch::randn({size, 6}), torch::randint(3, {size}));
  }

  void run(int64_t epochs = 2) {
    torch::manual_seed(1);
    ::testing::internal::CaptureStderr();
    error = error_of([&] { trainer.run(data, {.max_epochs = epochs}); });
    warnings = ::testing::internal::GetCapturedStderr();
  }

  std::vector<at::Tensor> state() const {
    std::vector<at::Tensor> tensors = model->parameters();
    for (const at::Tensor& buffer : model->buffers()) tensors.push_back(buffer);
    return tensors;
  }

  std::shared_ptr<Network> model;
  SGD optimizer;
  SupervisedEngine trainer;
  std::vector<torch::data::Example<>> data;
  std::vector<SupervisedOutput> outputs;
  std::string error;
  std::string warnings;
};

inline void expect_same_training(const Training& actual, const Training& expected,
                                 double tolerance) {
  ASSERT_EQ(expected.error, "(nothing was thrown)");
  ASSERT_EQ(actual.error, expected.error);
  ASSERT_EQ(actual.outputs.size(), expected.outputs.size());
  for (size_t i = 0; i < actual.outputs.size(); ++i) {
    EXPECT_TRUE(close(actual.outputs[i].loss, expected.outputs[i].loss, tolerance, tolerance)) << i;
    EXPECT_TRUE(close(actual.outputs[i].y_pred, expected.outputs[i].y_pred, tolerance, tolerance))
        << i;
  }
  const std::vector<at::Tensor> state = expected.state();
  for (size_t i = 0; i < state.size(); ++i) {
    EXPECT_TRUE(close(actual.state()[i], state[i], tolerance, tolerance)) << "tensor " << i;
  }
}

struct Variation {
  TrainerOptions<> options{};
  Transform middle = std::identity();
  std::function<void(Training&)> set_up = [](Training&) {};
  double tolerance = 1e-4;
};

/// Trains with capture, and with no fast path at all. Expects one result, and returns the first.
inline std::unique_ptr<Training> captured_like_plain(Variation variation) {
  const auto train = [&](const TrainerOptions<>& options) {
    auto training = std::make_unique<Training>(options, variation.middle);
    variation.set_up(*training);
    training->run();
    return training;
  };
  variation.options.capture = true;
  auto captured = train(variation.options);
  variation.options.capture = variation.options.check_capture = variation.options.tune_cpu = false;
  expect_same_training(*captured, *train(variation.options), variation.tolerance);
  return captured;
}

/// How often the model is called for so many recordings, and so many checks of one, such as that at
/// the start of the second epoch. A CUDA graph needs a call to warm up.
inline int calls_of(int recordings, int rechecks = 1) {
  return (replays_cuda_graphs() ? 2 * recordings : recordings) + rechecks;
}

inline void expect_replayed(const Variation& variation, int recordings = 1, int rechecks = 1) {
  const auto training = captured_like_plain(variation);
  EXPECT_EQ(training->model->calls, calls_of(recordings, rechecks));
  EXPECT_THAT(training->warnings, ::testing::Not(::testing::HasSubstr("capture:")));
}

}  // namespace firesteel::testing
