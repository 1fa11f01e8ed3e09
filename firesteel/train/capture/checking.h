#pragma once

#include "firesteel/devices/replay.h"
#include "firesteel/train/capture/step_body.h"

namespace firesteel::detail::capture {

struct CheckedRun {
  std::vector<at::Tensor> outputs;  ///< The replay's.
  /// As "the loss: they are 0.5 apart, at a norm of 2", or "" if the two agree within rounding.
  std::string difference;
};

/// Runs `body`, takes its `effects` back, and runs the replay, which ends with the gradients.
/// Compares their outputs and their effects.
CheckedRun run_checked(Replay& replay, const graph::Effects& effects, const StepBody& body,
                       at::TensorList inputs);

}  // namespace firesteel::detail::capture
