#pragma once

#include "firesteel/core/value.h"

namespace firesteel::detail {

/// The version of an engine's state. Checkpoints of format 1 hold version 1.
inline constexpr int64_t kEngineStateVersion = 2;

/// An engine's state of any known version, as one of today's. Throws for a newer one.
Dict migrate_engine_state(const Dict& state);

}  // namespace firesteel::detail
