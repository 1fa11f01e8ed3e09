#include "cli/train/engines.h"

namespace firesteel::cli::train {
namespace {

struct ChooseOutput {
  at::Tensor operator()(const Dict& outputs) const { return outputs.get<at::Tensor>(name); }

  std::string name;
};

// The target as it came, even if the model has a loss of its own too.
struct PairWithTarget {
  SupervisedOutput operator()(const Dict& /*x*/, const at::Tensor& y,
                              const at::Tensor& y_pred) const {
    return {.y_pred = y_pred, .y = y};
  }
};

template <class Options>
Options filled_in(Options options, const Flags& flags) {
  options.deterministic = flags.deterministic;
  options.amp_mode = parse_amp_mode(flags.amp);
  return options;
}

DictEngine preparing(DictEngine engine, const Data& data) {
  if (data.prepare) {
    engine.on(events::get_batch_completed, [prepare = data.prepare](DictEngine& self) {
      self.state().batch = prepare(self.state().batch);
    });
  }
  return engine;
}

}  // namespace

DictEngine make_trainer(const Flags& flags, const Model& model, const Objective& objective,
                        const Data& data, torch::optim::Optimizer& optimizer) {
  const auto with = [&](const auto& loss, auto options) {
    options.gradient_accumulation_steps = flags.accumulate;
    if (const double clip = flags.clip.value_or(data.is_text ? 1 : 0); clip > 0) {
      options.clip_grad_norm = clip;
    }
    if (flags.no_capture) options.capture = false;
    return preparing(
        create_supervised_trainer<Dict>(model.module, optimizer, loss, filled_in(options, flags)),
        data);
  };
  if (objective.name.empty()) return with(ModelLoss(model.loss), TrainerOptions{});
  // These two functions do the same in each step, so it can be captured.
  return with(
      Loss::Function(std::bind_front(&Objective::loss, objective)),
      TrainerOptions{.capture = true, .model_transform = ChooseOutput{model.prediction->name}});
}

DictEngine make_evaluator(const Flags& flags, const Model& model, const Objective& objective,
                          const Data& data) {
  const MetricSet metrics = objective.metrics(false, data.validation->samples);
  const auto with = [&](const auto& options) {
    return preparing(
        create_supervised_evaluator<Dict>(model.module, metrics, filled_in(options, flags)), data);
  };
  if (objective.name.empty()) return with(EvaluatorOptions{});
  return with(EvaluatorOptions{.model_transform = ChooseOutput{model.prediction->name},
                               .output_transform = PairWithTarget()});
}

SupervisedOutput evaluate_once(const Model& model, const Dict& batch) {
  const distributed::LocalScope alone;
  auto evaluator = create_supervised_evaluator<Dict>(model.module, {}, {.replicas = 1});
  evaluator.step(batch);
  SupervisedOutput seen = evaluator.state().output;
  evaluator.finish();
  return seen;
}

}  // namespace firesteel::cli::train
