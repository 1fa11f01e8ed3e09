#pragma once

#include "firesteel/backends/xla/runtime/client.h"
#include "firesteel/backends/xla/runtime/linearization.h"

namespace firesteel::detail::xla {

struct LoadedProgram {
  pjrt::Executable executable;
  uint64_t digest;  ///< Of its text, so it is the same on every host.
  bool may_vary;    ///< It was compiled for a GPU that is free to add in any order.
};

/// Call it for each operator that is recorded. Once one was recorded with LibTorch's deterministic
/// algorithms on, programs are compiled to give the same bits in each run. That lasts, since a
/// graph is compiled after the step that asked has ended.
void note_determinism();

/// Whether `program` may vary, and determinism has been asked for since.
bool is_outdated(const LoadedProgram& program);

/// The trace as a program for the devices from `device` on, from the cache on disk or else from the
/// compiler.
LoadedProgram compile(const Linearization& trace, DeviceIndex device);

}  // namespace firesteel::detail::xla
