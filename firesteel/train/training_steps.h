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

/// Lets TerminateOnNan tell the other NaN checks that it has stopped the run and warned, so that
/// they do not throw as well. Get it with `part_of`.
struct NanReport {
  bool is_made = false;
  bool may_come = false;  ///< Such a handler is attached, and may read its device late.
};

}  // namespace firesteel::detail
