#pragma once

#include <torch/torch.h>

#include "firesteel/metrics/running_average.h"
#include "firesteel/train/evaluator.h"
#include "firesteel/train/trainer.h"
#include "tests/support/support.h"

namespace firesteel::testing {

using Batches = std::vector<torch::data::Example<>>;

/// Linear(1, 1) from zero, with SGD at 0.1.
struct Line {
  Line() {
    model->to(device());
    torch::nn::init::zeros_(model->weight);
    torch::nn::init::zeros_(model->bias);
  }

  static Batches points() {
    Batches all;
    for (const auto& [x, y] :
         {std::pair(0.1, 0.3), {0.3, 0.5}, {0.7, 0.9}, {0.9, 1.3}, {1.3, 0.3}}) {
      all.emplace_back(torch::full({1, 1}, x), torch::full({1, 1}, y));
    }
    return all;
  }

  double weight() const { return model->weight.item<double>(); }
  double bias() const { return model->bias.item<double>(); }

  torch::nn::Linear model{1, 1};
  torch::optim::SGD optimizer{model->parameters(), 0.1};
};

/// One weight from zero, with SGD at 1. A sample g has the loss g * w, and so the gradient g.
struct Slope {
  /// A sample of 0 counts as masked: a batch's loss is the mean over the others.
  SupervisedEngine trainer(const TrainerOptions<>& options = {}) {
    const auto model = [this](const at::Tensor& g) { return g * w; };
    const auto loss = [](const at::Tensor& terms, const at::Tensor& g) {
      return terms.sum() / g.ne(0).sum();
    };
    return create_supervised_trainer(model, optimizer, loss, options);
  }

  static Batches batches(const std::vector<std::vector<float>>& samples) {
    Batches all;
    for (const auto& batch : samples) all.emplace_back(torch::tensor(batch), torch::tensor(batch));
    return all;
  }

  double after(const std::vector<std::vector<float>>& samples, const TrainerOptions<>& options) {
    trainer(options).run(batches(samples));
    return w.item<double>();
  }

  at::Tensor w = torch::zeros({}, torch::device(device()).requires_grad(true));
  torch::optim::SGD optimizer{{w}, 1};
};

}  // namespace firesteel::testing
