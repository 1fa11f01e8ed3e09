#pragma once

#include <algorithm>
#include <vector>

#include "firesteel/optim/optimizer_ref.h"

namespace firesteel::detail {

/// The supervised training steps that are attached to one engine. It is a `part_of` that engine.
struct TrainingSteps {
  struct Step {
    const void* core;
    OptimizerRef optimizer;
  };

  std::vector<Step> steps;

  bool has_optimizer(const torch::optim::Optimizer* optimizer) const {
    return std::ranges::any_of(steps,
                               [&](const Step& step) { return &*step.optimizer == optimizer; });
  }
};

/// Whether a handler has ended the engine's run for a NaN, and said so. Such a run needs no error.
struct NanReport {
  bool is_made = false;
  bool may_come = false;  ///< Such a handler is attached, and may read its device late.
};

}  // namespace firesteel::detail
