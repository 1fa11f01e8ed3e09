#pragma once

#include "firesteel/backends/xla/runtime/client.h"
#include "firesteel/backends/xla/runtime/linearization.h"

namespace firesteel::detail::xla {

struct LoadedProgram {
  pjrt::Executable executable;
  uint64_t digest;  ///< Of its text, so it is the same on every host.
};

/// The trace as a program for the devices from `device` on, from the cache on disk or else from the
/// compiler.
LoadedProgram compile(const Linearization& trace, DeviceIndex device);

}  // namespace firesteel::detail::xla
