#pragma once

// Models of linear layers. Braces make the layers draw their weights in the order of dense.py.

#include <torch/torch.h>

#include "benchmarks/steps/workloads.h"

namespace workloads {

namespace nn = torch::nn;
using torch::Tensor;

inline Workload perceptron(int64_t batch, int64_t inputs, int64_t first, int64_t second,
                           int64_t classes) {
  return {nn::Sequential{nn::Linear(inputs, first), nn::ReLU(), nn::Linear(first, second),
                         nn::ReLU(), nn::Linear(second, classes)},
          torch::randn({batch, inputs}), torch::randint(classes, {batch})};
}

inline nn::Sequential tanh_network(const std::vector<int64_t>& widths) {
  nn::Sequential network;
  for (size_t i = 1; i < widths.size(); ++i) {
    if (i > 1) network->push_back(nn::Tanh());
    network->push_back(nn::Linear(widths[i - 1], widths[i]));
  }
  return network;
}

struct ActorCritic : nn::Module {
  static constexpr double kLogRootTwoPi = 0.9189385332046727;

  // A row of `rollout` is an action, its log chance when it was taken, its advantage and its
  // return.
  Tensor forward(const Tensor& observations, const Tensor& rollout) {
    const Tensor advantages = rollout.select(1, 7);
    const Tensor z = (rollout.slice(1, 0, 6) - actor->forward(observations)) / log_deviation.exp();
    const Tensor log_chances = (-0.5 * z.pow(2) - log_deviation - kLogRootTwoPi).sum(-1);
    const Tensor ratio = (log_chances - rollout.select(1, 6)).exp();
    const Tensor gain = torch::min(ratio * advantages, ratio.clamp(0.8, 1.2) * advantages).mean();
    const Tensor values = critic->forward(observations).squeeze(-1);
    const Tensor error = (values - rollout.select(1, 8)).pow(2).mean();
    const Tensor entropy = (log_deviation + (0.5 + kLogRootTwoPi)).sum();
    return -gain + 0.5 * error - 0.01 * entropy;
  }

  nn::Sequential actor = register_module("actor", tanh_network({17, 64, 64, 6}));
  nn::Sequential critic = register_module("critic", tanh_network({17, 64, 64, 1}));
  Tensor log_deviation = register_parameter("log_deviation", torch::zeros(6));
};

inline Workload ppo() {
  Workload work{nn::Sequential(std::make_shared<ActorCritic>()), torch::randn({64, 17}),
                torch::randn({64, 9}), Objective::own};
  const Tensor actions = work.targets.slice(1, 0, 6);
  work.targets.select(1, 6).copy_((-0.5 * actions.pow(2) - ActorCritic::kLogRootTwoPi).sum(-1));
  return work;
}

// The critic of a Wasserstein GAN, with a penalty on its gradient.
struct PenalizedCritic : nn::Module {
  Tensor forward(const Tensor& real, const Tensor& fake) {
    const Tensor share = torch::rand({real.size(0), 1}, real.options());
    const Tensor mixed = (share * real + (1 - share) * fake).requires_grad_();
    const Tensor slope = torch::autograd::grad({critic->forward(mixed).sum()}, {mixed}, {}, true,
                                               /*create_graph=*/true)[0];
    const Tensor penalty = (slope.norm(2, 1) - 1).pow(2).mean();
    return critic->forward(fake).mean() - critic->forward(real).mean() + 10 * penalty;
  }

  nn::Sequential critic = register_module("critic", tanh_network({64, 256, 256, 256, 1}));
};

inline Workload penalty() {
  return {nn::Sequential(std::make_shared<PenalizedCritic>()), torch::randn({512, 64}),
          torch::randn({512, 64}), Objective::own};
}

}  // namespace workloads
