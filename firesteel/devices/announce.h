#pragma once

#include <string>

#include "firesteel/core/console.h"
#include "firesteel/devices/backend.h"
#include "firesteel/io/process/environment.h"

namespace firesteel::detail {

/// Prints a line that says how a run uses `device`, unless FIRESTEEL_QUIET is set or nothing runs
/// on that device.
inline void announce(c10::Device device, const std::string& line) {
  if (environment_variable("FIRESTEEL_QUIET").empty() && backend_of(device).holds_values()) {
    write_notice("firesteel: " + line);
  }
}

}  // namespace firesteel::detail
