#pragma once

#include "cli/train/data.h"
#include "cli/train/objective.h"

namespace firesteel::cli::train {

using DictEngine = Engine<Dict, SupervisedOutput>;

DictEngine make_trainer(const Flags& flags, const Model& model, const Objective& objective,
                        const Data& data, torch::optim::Optimizer& optimizer);
/// With the objective's metrics.
DictEngine make_evaluator(const Flags& flags, const Model& model, const Objective& objective,
                          const Data& data);

/// What an evaluator's metrics would see of this batch, under the model's own loss.
SupervisedOutput evaluate_once(const Model& model, const Dict& batch);

}  // namespace firesteel::cli::train
