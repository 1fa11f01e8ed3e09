#pragma once

// `--device=stand-in` runs a suite on the CPU, with the code that drives a GPU: CUDA's replayer and
// the steps that do not wait. A capture is a trace whose run is taken back, and a launch interprets
// that trace. As on a GPU, a launch spoils the outputs of the other graphs of its pool.

#include <atomic>

#include "tests/support/support.h"

namespace firesteel::testing {

struct StandInGpu {
  std::atomic<int> captures = 0;
  /// How often the host has waited for a copy that it had asked for.
  std::atomic<int> waits = 0;
  bool refuses_captures = false;
  bool lacks_room = false;
};

void use_stand_in_gpu();
/// Null unless it is in use.
StandInGpu* stand_in_gpu();

inline bool replays_cuda_graphs() { return device().is_cuda() || stand_in_gpu() != nullptr; }

}  // namespace firesteel::testing
