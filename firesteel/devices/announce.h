#pragma once

#include <cstdlib>
#include <string>

#include "firesteel/core/console.h"
#include "firesteel/core/planning.h"

namespace firesteel::detail {

/// Prints a line of a run's start-up, unless FIRESTEEL_QUIET is set.
inline void announce(const std::string& line) {
  if (std::getenv("FIRESTEEL_QUIET") == nullptr && !is_planning()) {
    write_notice("firesteel: " + line);
  }
}

}  // namespace firesteel::detail
