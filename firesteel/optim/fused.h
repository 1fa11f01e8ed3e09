#pragma once

// LibTorch's optimizers, with each step as one fused kernel. They share LibTorch's options and
// state, so its schedulers and `torch::save` work on them. The base class steps the parameters that
// the kernels cannot take: overlapping ones, and those with sparse gradients. A tied weight takes
// one step, a 16-bit one is stepped in a float32 copy, and a complex one as a pair of reals.

#include <torch/optim/adagrad.h>
#include <torch/optim/adam.h>
#include <torch/optim/adamw.h>
#include <torch/optim/sgd.h>

#include "firesteel/core/api.h"
#include "firesteel/optim/wide_weights.h"

namespace firesteel {

using torch::optim::AdagradOptions;
using torch::optim::AdamOptions;
using torch::optim::AdamWOptions;
using torch::optim::SGDOptions;

class FIRESTEEL_API SGD : public torch::optim::SGD, public detail::WideWeights {
 public:
  using torch::optim::SGD::SGD;
  at::Tensor step(LossClosure closure = nullptr) override;

 private:
  [[maybe_unused]] bool is_untied_ = untie(*this);
};

class FIRESTEEL_API Adam : public torch::optim::Adam, public detail::WideWeights {
 public:
  using torch::optim::Adam::Adam;
  at::Tensor step(LossClosure closure = nullptr) override;

 private:
  [[maybe_unused]] bool is_untied_ = untie(*this);
};

class FIRESTEEL_API AdamW : public torch::optim::AdamW, public detail::WideWeights {
 public:
  using torch::optim::AdamW::AdamW;
  at::Tensor step(LossClosure closure = nullptr) override;

 private:
  [[maybe_unused]] bool is_untied_ = untie(*this);
};

class FIRESTEEL_API Adagrad : public torch::optim::Adagrad, public detail::WideWeights {
 public:
  using torch::optim::Adagrad::Adagrad;
  at::Tensor step(LossClosure closure = nullptr) override;

 private:
  [[maybe_unused]] bool is_untied_ = untie(*this);
};

}  // namespace firesteel
