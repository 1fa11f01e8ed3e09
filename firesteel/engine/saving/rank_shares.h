#pragma once

// A state that another number of ranks saved. It travels whole to the object that it belongs to,
// which says itself how its shares merge.

#include <optional>

#include "firesteel/core/stateful.h"

namespace firesteel::detail {

/// `first` is rank 0's state, and `shares` are those of the saved ranks that this one takes over.
Dict pack_shares(const Dict& first, const std::vector<Dict>& shares);

/// `first` if `state` comes from `pack_shares`, and otherwise `state`.
const Dict& first_share(const Dict& state);

/// What `object` is to load: its merging of the shares, or a plain `state` as it is.
Dict merged_for(const AnyStateful& object, const Dict& state);

/// The part that `select` finds in `state`, or in each of its shares. Empty if it finds none.
std::optional<Dict> part_of_shares(const Dict& state,
                                   const std::function<const Dict*(const Dict&)>& select);

}  // namespace firesteel::detail
