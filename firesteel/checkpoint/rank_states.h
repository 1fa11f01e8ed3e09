#pragma once

// One checkpoint for all ranks: rank 0's state, and for each other rank what differs from it.

#include <optional>

#include "firesteel/checkpoint/saved_objects.h"

namespace firesteel::detail {

/// Whether this process must call `state_of_job` for each save even if it writes no file, as every
/// process of a job of several must.
bool saves_with_others();

/// Builds the state that the job saves. `own` is the state of `objects` on this rank, and the
/// result adds what differs on the other ranks. The main process passes `wanted` if it is going to
/// write, and gets the result; every other call returns nothing. If a shared engine or a sharded
/// optimizer is among the objects, every rank must call this.
std::optional<Dict> state_of_job(const SavedObjects& objects, Dict own, bool wanted);

/// Picks this rank's state out of a checkpoint. If another number of ranks saved it, returns the
/// states of all the saved ranks that this one replaces, packed by `pack_shares`.
Dict own_rank_state(const Dict& whole);

}  // namespace firesteel::detail
