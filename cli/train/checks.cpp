#include "cli/train/checks.h"

#include "cli/train/engines.h"

namespace firesteel::cli::train {
namespace {

// Why the model has failed, if the labels are past the scores that it predicts.
std::string labels_past_classes(const Model& model, const Dict& batch) {
  if (!model.labels || !model.prediction || model.prediction->sizes.size() < 2) return "";
  const auto& labels = batch.get<at::Tensor>(model.labels->name);
  const auto& sizes = model.prediction->sizes;
  const ExportedTensor::Size& classes = sizes.size() > 3 ? sizes[1] : sizes.back();
  if (labels.is_floating_point() || !classes.is_fixed()) return "";
  if (labels.max().item<int64_t>() < classes.min) return "";
  return c10::str("it predicts ", classes.min, " classes, so a label is from 0 to ",
                  classes.min - 1);
}

[[noreturn]] void reject_trial(const Trial& trial, const std::string& cause) {
  reject("the model cannot take ", trial.what, ": ", cause, trial.advice.empty() ? "" : "; ",
         trial.advice);
}

Dict outputs_for(const Model& model, const Trial& trial, const Dict& batch) {
  try {
    return model.try_on(batch);
  } catch (const std::exception& error) {
    const std::string past = labels_past_classes(model, batch);
    reject_trial(trial, past.empty() ? cause_of(error) : past);
  }
}

void run_trial(const Model& model, const Objective& objective, const Trial& trial,
               const Dict& batch, const Dict& outputs) {
  at::Tensor loss;
  if (objective.name.empty()) {
    loss = outputs.get<at::Tensor>(model.loss);
    if (loss.numel() != 1) {
      reject("expected one number as the model's 'loss', got the shape ", loss.sizes(),
             "; export a model that returns its mean");
    }
  } else {
    try {
      const auto& prediction = outputs.get<at::Tensor>(model.prediction->name);
      objective.check(prediction, batch.get<at::Tensor>(kTarget));
      loss = objective.loss(prediction, batch.get<at::Tensor>(kTarget));
    } catch (const std::exception& error) {
      reject_trial(trial, cause_of(error));
    }
  }
  if (trial.needs_finite_loss && !loss.isfinite().item<bool>()) {
    reject_trial(trial, "its loss is not finite");
  }
}

bool can_evaluate(const Model& model, bool must) {
  try {
    model.module->check_mode(false);
    return true;
  } catch (const Error& error) {
    if (must) reject("validation needs evaluation mode. ", error.what());
    return false;
  }
}

void check_classes(const Data& data, const Objective& objective) {
  const int64_t named = std::ssize(data.classes);
  if (named == 0 || objective.classes == 0 || named == objective.classes) return;
  if (named > objective.classes) {
    reject(data.training.name, " has ", named, " classes, ", listed(data.classes),
           ", and the model predicts ", objective.classes, "; export it with a head for ", named);
  }
  say("the model predicts ", objective.classes, " classes, of which the data uses the first ",
      named);
}

int64_t rows_in(const Split& split) { return split.batches({.batch_size = 1, .seed = 0}).size(); }

// Batch norm over one value for each channel has no variance.
bool trains_on_one_sample(const Model& model, const Data& data) {
  const auto is_norm = [](const auto& layer) {
    return layer->is_training() && layer->name().find("BatchNorm") != std::string::npos;
  };
  if (std::ranges::none_of(model.module->modules(), is_norm)) return true;
  try {
    model.try_on(model.trial_batch(data.training.trials[0].batch, 1));
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace

void check_flags(const Flags& flags) {
  if (flags.label_smoothing > 0 && flags.loss != "cross_entropy") {
    reject("--label-smoothing needs --loss cross_entropy");
  }
  if (!flags.output.empty() && flags.loss.empty()) reject("--output needs --loss");
}

Objective check_fit(const Flags& flags, const Model& model, const Data& data) {
  if (!data.validation && (flags.patience || flags.validate_every || flags.monitor != "loss" ||
                           flags.schedule == "plateau")) {
    reject("--patience, --validate-every, --monitor and --schedule plateau need --validation or",
           " --validation-fraction");
  }
  const bool evaluates = can_evaluate(model, data.validation.has_value());
  std::vector<Trial> trials = data.training.trials;
  if (data.validation) {
    trials.insert(trials.end(), data.validation->trials.begin(), data.validation->trials.end());
  }
  // A model that is only planned may be far too large for the CPU.
  if (is_planning()) trials.resize(1);

  std::optional<Objective> objective;
  for (const Trial& trial : trials) {
    const Dict batch = model.trial_batch(trial.batch, objective && data.is_text ? 1 : 2);
    const Dict outputs = outputs_for(model, trial, batch);
    if (!objective && !flags.loss.empty()) {
      objective = Objective::outside(flags, model, outputs.get<at::Tensor>(model.prediction->name),
                                     batch.get<at::Tensor>(kTarget), data.is_text);
    } else if (!objective) {
      objective = evaluates ? Objective::inside(model, evaluate_once(model, batch)) : Objective();
    }
    objective->own_loss = model.loss;
    if (&trial == trials.data()) check_classes(data, *objective);
    run_trial(model, *objective, trial, batch, outputs);
  }

  std::vector<std::string> names;
  for (const auto& entry :
       objective->metrics(false, data.validation ? data.validation->samples : 0)) {
    if (entry.first != "confusion_matrix") names.push_back(entry.first);
  }
  if (!among(flags.monitor, names)) {
    reject("--monitor '", flags.monitor, "' is not among this run's metrics, ", listed(names));
  }
  return *objective;
}

DataLoaderOptions choose_batches(const Flags& flags, const Model& model, const Data& data) {
  const ExportedTensor::Size sizes = model.batch_sizes();
  const int64_t ranks = distributed::get_world_size();
  const int64_t usual =
      std::clamp<int64_t>(data.is_text ? 8 : 32, sizes.min * ranks,
                          std::max(sizes.min, sizes.max.value_or(INT32_MAX)) * ranks);
  DataLoaderOptions options{.batch_size = flags.batch_size.value_or(usual),
                            .shuffle = !flags.no_shuffle,
                            .drop_last = flags.drop_last,
                            .seed = flags.seed};
  const int64_t size = options.batch_size;
  // Ranks split a short batch unevenly.
  const auto takes = [&](int64_t rows) {
    if (sizes.max && (rows + ranks - 1) / ranks > *sizes.max) return false;
    return sizes.min == 1 || (rows / ranks >= sizes.min && (ranks == 1 || rows == size));
  };
  const std::string limit = c10::str(
      "the model takes batches of ",
      sizes.is_fixed() ? c10::str("exactly ", sizes.min)
                       : c10::str(sizes.min, sizes.max ? c10::str(" to ", *sizes.max) : " or more"),
      " samples", ranks > 1 ? " on each rank" : "");
  if (!takes(size)) reject(limit, ", and --batch-size is ", size, "; ", kExportDynamic);
  if (data.validation) {
    if (const int64_t last = rows_in(*data.validation) % size; last > 0 && !takes(last)) {
      reject(limit, ", and the last of ", data.validation->name, " has ", last, "; ",
             kExportDynamic);
    }
  }

  const int64_t rows = rows_in(data.training);
  const int64_t last = rows % size;
  options.drop_last |= is_planning() && rows > size;  // A plan is of a full batch.
  if (last > 0 && !options.drop_last && !takes(last)) {
    reject(limit, ", and the last of ", data.training.name, " has ", last, "; ", kExportDynamic,
           rows > size ? ", or give --drop-last" : "");
  }
  const auto leaves_one = [&](int64_t batch) { return batch > 0 && batch < 2 * ranks; };
  if ((leaves_one(size) || (leaves_one(last) && !options.drop_last)) &&
      !trains_on_one_sample(model, data)) {
    if (leaves_one(std::min(size, rows))) {
      reject("the model's batch norm needs batches of 2 samples or more",
             ranks > 1 ? " on each rank" : "");
    }
    say("each epoch leaves out its last batch, of ", last, last == 1 ? " sample" : " samples",
        ", on which batch norm cannot train");
    options.drop_last = true;
  }
  if (options.drop_last && rows < size) {
    reject("--drop-last leaves no batch of ", size, " from the ", rows, " of ", data.training.name);
  }
  return options;
}

}  // namespace firesteel::cli::train
