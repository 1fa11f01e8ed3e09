#pragma once

// What is found out before training, while the model is on the CPU.

#include "cli/train/data.h"
#include "cli/train/objective.h"

namespace firesteel::cli::train {

/// Refuses flags that contradict each other.
void check_flags(const Flags& flags);

/// Tries the model on the data's trials, and throws for one that it cannot take.
Objective check_fit(const Flags& flags, const Model& model, const Data& data);

/// The options of the training loader. Throws if the model cannot take one of its batches, or one
/// of those for validation.
DataLoaderOptions choose_batches(const Flags& flags, const Model& model, const Data& data);

}  // namespace firesteel::cli::train
