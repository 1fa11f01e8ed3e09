#pragma once

// Resuming on another number of ranks. Each rank then replaces none, one or several of the saved
// ranks, whose states are its "shares". They are passed down packed in one Dict, and each tracked
// object merges its own part with `AnyStateful::merge_ranks`.

#include <optional>

#include "firesteel/core/stateful.h"

namespace firesteel::detail {

/// `first` is rank 0's state, and `shares` are those of the saved ranks that this one takes over.
Dict pack_shares(const Dict& first, const std::vector<Dict>& shares);

/// `first` if `state` comes from `pack_shares`, and otherwise `state`.
const Dict& first_share(const Dict& state);

/// The state for `object` to load: the merged shares if `state` comes from `pack_shares`, and
/// otherwise `state` itself.
Dict merged_for(const AnyStateful& object, const Dict& state);

/// The part that `select` finds in `state`, or in each of its shares. Empty if it finds none.
std::optional<Dict> part_of_shares(const Dict& state,
                                   const std::function<const Dict*(const Dict&)>& select);

}  // namespace firesteel::detail
