#pragma once

// One checkpoint for all ranks: rank 0's state, and for each other rank what differs from it.

#include <optional>

#include "firesteel/checkpoint/saved_objects.h"

namespace firesteel::detail {

/// Whether this process has a part in a save even when it writes nothing.
bool saves_with_others();

/// The state to write: `own`, which is that of `objects` on this rank, with what differs on the
/// other ranks. Empty unless `wanted`, which only the main process may set. If a shared engine or a
/// sharded optimizer is among the objects, every rank must call this.
std::optional<Dict> state_of_job(const SavedObjects& objects, Dict own, bool wanted);

/// This rank's state in a checkpoint. If another number of ranks saved it, the states that this
/// rank takes over, as `pack_shares` gives them.
Dict own_rank_state(const Dict& whole);

}  // namespace firesteel::detail
