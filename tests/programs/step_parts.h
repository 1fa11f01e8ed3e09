#pragma once

// The optimizer, loss and precision that a program gives to Firesteel's step.

#include <firesteel/firesteel.h>

#include "tests/programs/ingredients.h"

namespace firesteel::testing {

template <class Stock>
struct FusedOf {
  using Type = Stock;
};
template <>
struct FusedOf<torch::optim::SGD> {
  using Type = SGD;
};
template <>
struct FusedOf<torch::optim::Adam> {
  using Type = Adam;
};
template <>
struct FusedOf<torch::optim::AdamW> {
  using Type = AdamW;
};
template <>
struct FusedOf<torch::optim::Adagrad> {
  using Type = Adagrad;
};

inline OptimizerRef make_optimizer(const Learner& learner,
                                   const std::vector<at::Tensor>& parameters) {
  const auto take = [&](auto optimizer) {
    if (!learner.is_sharded) return OptimizerRef(std::move(optimizer));
    return OptimizerRef(distributed::auto_optim(std::move(optimizer), {.shard_state = true}));
  };
  return with_optimizer_type(learner, [&]<class Stock>(const auto& options) {
    return learner.is_fused ? take(typename FusedOf<Stock>::Type(parameters, options))
                            : take(Stock(parameters, options));
  });
}

inline Loss::Function make_loss(const Program& program, c10::Device device) {
  namespace nn = torch::nn;
  const auto call = [](auto loss) -> Loss::Function {
    return
        [loss](const at::Tensor& y_pred, const at::Tensor& y) mutable { return loss(y_pred, y); };
  };
  if (program.task == Task::summed)
    return call(nn::MSELoss(nn::MSELossOptions().reduction(torch::kSum)));
  if (!program.has_classes()) return call(nn::MSELoss());
  const at::Tensor weights = class_weights(program);
  return call(nn::CrossEntropyLoss(
      nn::CrossEntropyLossOptions().weight(weights.defined() ? weights.to(device) : weights)));
}

inline AmpMode amp_mode_of(const Program& program) {
  return program.precision == Precision::bf16_autocast   ? AmpMode::bf16
         : program.precision == Precision::fp16_autocast ? AmpMode::fp16
                                                         : AmpMode::off;
}

}  // namespace firesteel::testing
