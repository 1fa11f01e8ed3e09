// `firesteel train`, from its flags to its results. This folder uses only the public API.

#include "cli/train/checks.h"
#include "cli/train/engines.h"
#include "cli/train/folder.h"
#include "cli/train/optimizer.h"

namespace firesteel::cli::train {
namespace {

// Empty if the model has no adapter, or one that cannot be saved as such.
std::optional<AdapterOptions> adapter_of(const Flags& flags, const Model& model) {
  if (!model.has_adapter) return {};
  AdapterOptions options{.base_model = flags.base_model};
  try {
    check_adapter(model.module, options);
    return options;
  } catch (const Error& error) {
    say("the result will be model.safetensors alone, with no adapter: ", error.what());
    return {};
  }
}

// Validation, with all that follows from its score.
class Validation {
 public:
  Validation(const Flags& flags, const Model& model, const Objective& objective, const Data& data,
             int64_t batch_size, DictEngine& trainer, const RunFolder& folder)
      : evaluator(make_evaluator(flags, model, objective, data)),
        scorer_(make_evaluator(flags, model, objective, data)),
        batches_(data.validation->batches({.batch_size = batch_size, .seed = flags.seed})),
        // It is on the disk before any checkpoint from which a run would not come back to it.
        best_(
            {{"model", model.module}}, folder.path / "best",
            {.score_name = flags.monitor,
             .global_step_transform =
                 [&trainer](const EngineBase& /*evaluator*/) { return trainer.state().iteration; },
             .write = {.background = false}},
            {.require_empty = false}) {
    evaluator.on(events::completed, best_);
    if (flags.patience) {
      EarlyStopping(trainer, flags.monitor, {.patience = *flags.patience}).attach(evaluator);
    }
    const auto validate = [this](DictEngine& self) {
      if (is_planning()) return;  // A plan is of the training step, and has no values to score.
      evaluator.run(batches_);
      validated_at_ = self.state().iteration;
    };
    trainer.on(events::epoch_completed, validate, {.name = "validation"});
    if (!flags.validate_every) return;
    trainer.on(events::iteration_completed.every(*flags.validate_every),
               [validate](DictEngine& self) {
                 if (self.state().iteration_in_epoch != self.state().epoch_length) validate(self);
               },
               {.name = "validation"});
  }

  // Gives the model its best weights, unless it has them. Returns their iteration.
  int64_t restore_best(int64_t last_iteration) const {
    const auto path = best_.last_checkpoint();
    const Value own = path ? inspect_checkpoint(*path).info.at("global_step") : last_iteration;
    const auto iteration = distributed::broadcast(own).as<int64_t>();
    if (iteration != last_iteration) best_.reload_objects();
    return iteration;
  }

  // Those of the model as it is now, which has the weights of that iteration.
  Dict metrics_at(int64_t iteration) {
    return iteration == validated_at_ ? evaluator.state().metrics : scorer_.run(batches_).metrics;
  }

  DictEngine evaluator;

 private:
  DictEngine scorer_;  // It has no handlers.
  DataLoader<Dict> batches_;
  ModelCheckpoint best_;
  int64_t validated_at_ = -1;
};

Logger attach_logging(const Flags& flags, const Model& model, const Data& data,
                      const RunFolder& folder, torch::optim::Optimizer& optimizer,
                      DictEngine& trainer, DictEngine* evaluator) {
  ProgressBar({.description = "train", .metrics = {"loss", "epoch_loss", "accuracy", "mae"}})
      .attach(trainer);
  Logger logger(trainer, {.folder = folder.path, .class_names = data.classes});
  if (!flags.mlflow.empty()) logger.add(MLflowLogger({.tracking_uri = flags.mlflow}));
  logger.attach(trainer, {.tag = "train",
                          .every = flags.log_every,
                          .also = {OptimizerParamsHandler(optimizer),
                                   DeviceMemoryHandler(model.learning()[0].device())}});
  if (evaluator != nullptr) {
    ProgressBar({.description = "validation"}).attach(*evaluator);
    logger.attach(*evaluator, {.tag = "validation"});
  }
  if (flags.timeline) {
    const Timeline timeline(folder.path / "timeline.json");
    timeline.attach(trainer);
    if (evaluator != nullptr) timeline.attach(*evaluator, "evaluator");
  }
  return logger;
}

Dict parameters_to_log(const Flags& flags, const Model& model, int64_t batch_size) {
  return {{"model", flags.model},
          {"data", flags.data},
          {"device", model.learning()[0].device().str()},
          {"loss", flags.loss.empty() ? "the model's own" : flags.loss},
          {"epochs", flags.epochs},
          {"batch_size", batch_size},
          {"accumulate", flags.accumulate},
          {"optimizer", flags.optimizer},
          {"lr", learning_rate(flags, model)},
          {"schedule", flags.schedule},
          {"amp", flags.amp},
          {"seed", flags.seed}};
}

// The metrics of the model that is the result: on the validation data, or else in its last epoch.
Dict choose_result(const Flags& flags, const Data& data, const StateBase& state,
                   Validation* validation) {
  int64_t iteration = state.iteration;
  if (validation != nullptr && flags.keep == "best")
    iteration = validation->restore_best(iteration);
  Dict result;
  for (const auto& [name, value] :
       validation != nullptr ? validation->metrics_at(iteration) : state.metrics) {
    if (name == "confusion_matrix") continue;
    result[name == "epoch_loss" ? "loss" : name] = value.as<double>(name);
  }
  result["measured_on"] = validation != nullptr ? "validation" : "training";
  result["model_from_iteration"] = iteration;
  result["epochs"] = state.epoch;
  result["iterations"] = state.iteration;
  result["optimizer_steps"] = state.optimizer_steps;
  result["training_samples"] = data.training.samples;
  result["evaluated_samples"] = data.validation ? data.validation->samples : 0;
  return result;
}

}  // namespace

int run(const Flags& flags) {
  check_flags(flags);
  const c10::Device device = firesteel::device(flags.device);
  Model model(flags);
  const Data data = read_data(flags, model);
  const RunFolder folder(flags, data);
  const Objective objective = check_fit(flags, model, data);
  const DataLoaderOptions batching = choose_batches(flags, model, data);
  const std::optional<AdapterOptions> adapter = adapter_of(flags, model);
  DataLoader<Dict> batches = data.training.batches(batching);

  model.module->to(device);
  manual_seed(flags.seed);
  const auto optimizer = make_optimizer(flags, model);
  DictEngine trainer = make_trainer(flags, model, objective, data, *optimizer);
  for (const auto& [name, metric] : objective.metrics(true, data.training.samples)) {
    metric.attach(trainer, name == "loss" ? "epoch_loss" : name);
  }
  const TerminateOnNan divergence;
  divergence.attach(trainer);
  ResumeOptions saving;
  if (flags.checkpoint_every) {
    saving.on =
        events::epoch_completed | events::iteration_completed.every(*flags.checkpoint_every);
  }
  const ResumeHandle resume = save_and_resume(trainer, folder.path / "checkpoints", saving);
  const SignalHandle stop = stop_on_signal(trainer);
  folder.claim();

  const auto validation = data.validation
                              ? std::make_unique<Validation>(flags, model, objective, data,
                                                             batching.batch_size, trainer, folder)
                              : nullptr;
  DictEngine* const evaluator = validation ? &validation->evaluator : nullptr;
  attach_schedule(flags, *optimizer, batches.size(), trainer, evaluator);
  Logger logger = attach_logging(flags, model, data, folder, *optimizer, trainer, evaluator);
  logger.log_params(parameters_to_log(flags, model, batching.batch_size));

  say(model.learning_count, " parameters learn from ", data.training.samples,
      " samples, in batches of ", batching.batch_size, " and at a rate of ",
      learning_rate(flags, model), ", in ", folder.path.string());
  RunOptions length{.max_epochs = flags.epochs};
  // The planner ends the process after a few steps, and there are no values to end an epoch with.
  if (is_planning()) length.epoch_length = std::max(batches.size(), 4 * flags.accumulate);
  const StateBase& state = trainer.run(batches, length);
  const auto on_any_rank = [](int64_t number) {
    return distributed::all_reduce(number, distributed::ReduceOp::maximum);
  };
  if (const int64_t iteration = on_any_rank(divergence.failed_iteration().value_or(0))) {
    reject("the loss of iteration ", iteration,
           " is not finite, so there is no result; try a lower --lr");
  }
  if (const int64_t signal = on_any_rank(stop.signal())) {
    say("stopped after iteration ", state.iteration, "; the same command goes on from there");
    return 128 + static_cast<int>(signal);
  }

  Dict result{{"device", device.str()}};
  for (const auto& [name, value] : choose_result(flags, data, state, validation.get()))
    result[name] = value;
  result["resumed_from_iteration"] = resume.resumed_from_iteration();
  folder.save_results(model, adapter, result);
  if (distributed::is_main_process()) logger.log_artifact(folder.path / "result.json");
  if (!flags.no_onnx) folder.save_onnx(model);
  return 0;
}

}  // namespace firesteel::cli::train
