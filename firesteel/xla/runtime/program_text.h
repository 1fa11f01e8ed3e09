#pragma once

#include <string>

#include "firesteel/xla/runtime/trace.h"

namespace firesteel::detail::xla {

/// The trace as a StableHLO module.
std::string program_text(const Trace& trace);

}  // namespace firesteel::detail::xla
