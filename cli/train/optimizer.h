#pragma once

#include "cli/train/model.h"

namespace firesteel::cli::train {

/// `--lr`, or the default for this model.
double learning_rate(const Flags& flags, const Model& model);

std::unique_ptr<torch::optim::Optimizer> make_optimizer(const Flags& flags, const Model& model);

/// Attaches `--warmup` and `--schedule`, for epochs of that many batches. `evaluator` may be null.
void attach_schedule(const Flags& flags, torch::optim::Optimizer& optimizer, int64_t batches,
                     EngineBase& trainer, EngineBase* evaluator);

}  // namespace firesteel::cli::train
