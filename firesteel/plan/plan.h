#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "firesteel/core/api.h"

namespace firesteel {

/// One optimizer step, with all its accumulated batches, on a TPU slice or on GPUs. Sizes are
/// bytes, and sizes and operations are those of one device.
struct Plan {
  std::string tpu;       ///< The slice, as it was given. Empty in a plan for GPUs.
  std::string gpu;       ///< The GPUs, as they were given. Empty in a plan for a TPU.
  int64_t replicas = 1;  ///< The devices that share each batch.
  bool fits = false;
  int64_t peak_bytes = 0;   ///< If it does not fit, what it would need.
  int64_t limit_bytes = 0;  ///< On a GPU, the part of its memory that XLA may fill.
  /// Frozen ones too.
  int64_t parameter_bytes = 0;
  /// Whatever else the step updates in place, which takes in running statistics.
  int64_t optimizer_state_bytes = 0;
  /// The rest of the peak: activations, gradients, batches, padding, code and other live tensors.
  int64_t temporary_bytes = 0;
  /// The compiler for GPUs gives neither this nor the next.
  std::optional<double> flops;
  /// The compiler's estimate, not a measurement.
  std::optional<double> estimated_step_seconds;
  /// The calls in the step that would run on the CPU, by operator.
  std::map<std::string, int64_t> fallbacks;
  /// The reads from the device in the step. Each gave zero, which may have changed the program's
  /// course.
  int64_t host_reads = 0;
  int64_t programs = 0;        ///< The distinct programs of the step.
  double compile_seconds = 0;  ///< Of all of them, on this machine.
};

struct PlanOptions {
  /// Splits each batch among all devices of the slice. Otherwise one device takes it whole.
  bool replicas = false;
};

/// Runs `command`, a Firesteel program with its arguments, until its third optimizer step has been
/// recorded, and compiles that step for each of `slices`. One such as "v5e-1" needs libtpu and no
/// TPU, and one such as "h100-8" needs XLA's CUDA plugin and no GPU. The program's output goes to
/// standard error. Not fitting is an answer, not an error.
FIRESTEEL_API std::vector<Plan> plan(const std::vector<std::string>& slices,
                                     const std::vector<std::string>& command,
                                     PlanOptions options = {});

}  // namespace firesteel
