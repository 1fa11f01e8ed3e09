#pragma once

#include <string>

namespace firesteel {

/// Stands for a loss that the model computes itself. Give it to a trainer in place of a loss
/// function, or to the metric `Loss`. The model returns a Dict that has it, or just the loss.
struct ModelLoss {
  ModelLoss() = default;
  explicit ModelLoss(std::string output) : name(std::move(output)) {}

  std::string name = "loss";  ///< Of the model's output.
};

}  // namespace firesteel
