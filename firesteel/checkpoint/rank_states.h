#pragma once

// One checkpoint for all ranks: rank 0's state, and for each other rank what differs from it.

#include <optional>

#include "firesteel/checkpoint/saved_objects.h"

namespace firesteel::detail {

/// Whether this process has a part in a save even when it writes nothing.
bool saves_with_others();

/// What the main process is to save of `objects`, if it has `wanted` to. `own` is their state on
/// this rank. If a shared engine or a sharded optimizer is among them, every rank must call it.
std::optional<Dict> state_of_job(const SavedObjects& objects, Dict own, bool wanted);

/// This rank's state in a checkpoint. If another number of ranks saved it, their open accumulation
/// windows and metrics are dealt out among those that there are now.
Dict own_rank_state(const Dict& whole);

}  // namespace firesteel::detail
