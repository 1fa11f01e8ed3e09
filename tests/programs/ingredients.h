#pragma once

// What the plain loop and the Firesteel program both start from. It uses LibTorch alone.

#include <torch/torch.h>

#include <functional>
#include <memory>

#include "tests/programs/program.h"

namespace firesteel::testing {

inline constexpr double kAverageMomentum = 0.3;
inline constexpr double kRunningAlpha = 0.75;
inline constexpr int64_t kWarmupSteps = 2;
inline constexpr int64_t kCosineSteps = 14;
inline constexpr int64_t kStepsToHalve = 3;
inline constexpr double kDecayByEpoch = 0.7;
inline constexpr double kThawedRate = 0.004;

struct Network : torch::nn::Module {
  using Segment = std::function<at::Tensor(const at::Tensor&)>;

  Network(const Program& program, uint64_t seed, c10::Device device);

  at::Tensor forward(const at::Tensor& x);
  /// What that learner's optimizer starts with. A tied weight comes once for each name.
  std::vector<at::Tensor> parameters_for(const Program& program, size_t learner) const;

  torch::nn::Linear first{nullptr}, middle{nullptr}, again{nullptr}, head{nullptr};
  torch::nn::BatchNorm1d norm{nullptr};
  torch::nn::Dropout dropout{nullptr};
  /// Adds this multiple of the gradient, and nothing to the output. A huge one overflows fp16.
  at::Tensor gate;
  /// If set, it runs the first layers.
  std::function<at::Tensor(const Segment&, const at::Tensor&)> run_segment;
};

/// A second model, which an inner engine trains.
torch::nn::Linear make_probe(uint64_t seed, c10::Device device);

/// The samples of one data set.
struct Samples {
  /// `number` is 0 for the first training data and counts on with each change of it.
  static Samples for_training(const Program& program, int64_t number);
  static Samples for_validation(const Program& program);
  static Samples for_probe();

  at::Tensor x, y;
};

/// Undefined unless the task weighs its classes.
at::Tensor class_weights(const Program& program);

/// Calls `make.template operator()<Optimizer>(options)` with LibTorch's optimizer for the learner.
/// A large `eps` keeps rounding from being magnified.
template <class Make>
auto with_optimizer_type(const Learner& learner, const Make& make) {
  namespace optim = torch::optim;
  constexpr double kEps = 1e-2;
  switch (learner.method) {
    case Method::sgd:
      return make.template operator()<optim::SGD>(optim::SGDOptions(learner.rate));
    case Method::momentum:
      return make.template operator()<optim::SGD>(
          optim::SGDOptions(learner.rate).momentum(0.6).weight_decay(0.05));
    case Method::adam:
      return make.template operator()<optim::Adam>(optim::AdamOptions(learner.rate).eps(kEps));
    case Method::adamw:
      return make.template operator()<optim::AdamW>(
          optim::AdamWOptions(learner.rate).eps(kEps).weight_decay(0.2));
    case Method::adagrad:
      return make.template operator()<optim::Adagrad>(
          optim::AdagradOptions(learner.rate).eps(kEps));
    default:
      return make.template operator()<optim::RMSprop>(
          optim::RMSpropOptions(learner.rate).alpha(0.8).eps(kEps));
  }
}

/// Adds a group with the options of the first and the rate `kThawedRate`.
void add_thawed_group(torch::optim::Optimizer& optimizer, const std::vector<at::Tensor>& group);

}  // namespace firesteel::testing
