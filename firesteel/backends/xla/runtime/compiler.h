#pragma once

#include "firesteel/backends/xla/runtime/client.h"
#include "firesteel/backends/xla/runtime/linearization.h"

namespace firesteel::detail::xla {

/// The trace as a program for the devices from `device` on, from the cache on disk or else from the
/// compiler.
pjrt::Executable compile(const Linearization& trace, DeviceIndex device);

}  // namespace firesteel::detail::xla
