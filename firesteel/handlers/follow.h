#pragma once

#include <string>

#include "firesteel/engine/engine_base.h"

namespace firesteel::detail {

/// If `on` holds `optimizer_stepped`, warns when an epoch ends and that event has never fired: a
/// hand-written step may not fire it, and `who` would then do nothing.
void warn_if_never_stepped(EngineBase& engine, const EventSet& on, const std::string& who);

}  // namespace firesteel::detail
