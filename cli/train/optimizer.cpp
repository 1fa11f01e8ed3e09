#include "cli/train/optimizer.h"

namespace firesteel::cli::train {
namespace {

// Biases and norms, which have one dimension, get no weight decay.
template <class Optimizer, class Options>
std::unique_ptr<torch::optim::Optimizer> with_groups(const Model& model, const Options& options,
                                                     double decay) {
  std::vector<torch::optim::OptimizerParamGroup> groups;
  for (const bool decays : {true, false}) {
    std::vector<at::Tensor> group = model.learning();
    std::erase_if(group, [&](const at::Tensor& weight) { return (weight.dim() > 1) != decays; });
    if (!group.empty()) groups.emplace_back(group);
  }
  auto optimizer = std::make_unique<Optimizer>(groups, options);
  // LibTorch takes a group's option for unset if it has the default value, so it is set afterwards.
  for (torch::optim::OptimizerParamGroup& group : optimizer->param_groups()) {
    static_cast<Options&>(group.options()).weight_decay(group.params()[0].dim() > 1 ? decay : 0);
  }
  return optimizer;
}

}  // namespace

double learning_rate(const Flags& flags, const Model& model) {
  constexpr int64_t kLargeModel = 20'000'000;
  return flags.lr.value_or(model.has_adapter                    ? 2e-4
                           : model.learning_count > kLargeModel ? 5e-5
                                                                : 1e-3);
}

std::unique_ptr<torch::optim::Optimizer> make_optimizer(const Flags& flags, const Model& model) {
  const double lr = learning_rate(flags, model);
  const double decay = flags.weight_decay.value_or(flags.optimizer == "adamw" ? 0.01 : 0);
  const std::tuple betas(flags.momentum, 0.999);
  if (flags.optimizer == "adamw")
    return with_groups<AdamW>(model, AdamWOptions(lr).betas(betas), decay);
  if (flags.optimizer == "adam")
    return with_groups<Adam>(model, AdamOptions(lr).betas(betas), decay);
  if (flags.optimizer == "adagrad") return with_groups<Adagrad>(model, AdagradOptions(lr), decay);
  return with_groups<SGD>(model, SGDOptions(lr).momentum(flags.momentum), decay);
}

void attach_schedule(const Flags& flags, torch::optim::Optimizer& optimizer, int64_t batches,
                     EngineBase& trainer, EngineBase* evaluator) {
  const int64_t steps = count_optimizer_steps({.max_epochs = flags.epochs,
                                               .epoch_length = batches,
                                               .gradient_accumulation_steps = flags.accumulate});
  const auto length = static_cast<double>(steps);
  const auto warmup = static_cast<int64_t>(
      std::min(flags.warmup < 1 ? flags.warmup * length : flags.warmup, length - 1));
  if (flags.schedule == "cosine") {
    WarmupCosineScheduler(optimizer, {.total_steps = steps, .warmup_steps = warmup})
        .attach(trainer);
    return;
  }
  const double peak = optimizer.param_groups()[0].options().get_lr();
  Milestones rates{{warmup, peak}};
  if (warmup > 0) rates.emplace(rates.begin(), 0, peak / static_cast<double>(warmup + 1));
  if (flags.schedule == "linear") rates.emplace_back(steps, 0);
  PiecewiseLinear(optimizer, rates).attach(trainer);
  if (flags.schedule == "plateau") {
    ReduceLROnPlateauScheduler(trainer, optimizer, flags.monitor, {.factor = 0.5, .patience = 1})
        .attach(*evaluator);
  }
}

}  // namespace firesteel::cli::train
