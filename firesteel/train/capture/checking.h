#pragma once

#include "firesteel/devices/replay.h"

namespace firesteel::detail::capture {

struct Check {
  /// How far two tensors may lie apart, as a share of their length.
  double tolerance;
  /// So many of the outputs, the last, are gradients.
  size_t gradients;
  c10::function_ref<std::string(size_t)> name_of_output;
  c10::function_ref<std::string(const at::Tensor&)> name_of_changed;
};

/// Runs `body`, takes its effects back, and runs the replay. Returns the replay's outputs, or
/// throws if the two differ in those or in their effects.
std::vector<at::Tensor> run_checked(Replay& replay, at::TensorList inputs, RecordedBody body,
                                    const Check& check);

}  // namespace firesteel::detail::capture
