#pragma once

// Finds a module's weights in a state that may hold more: under keys, under a prefix, beside a
// copy.

#include "firesteel/checkpoint/modules/module_state.h"

namespace firesteel::detail {

struct FoundWeights {
  Dict entries;       ///< Under the module's names, with those beside them that it lacks.
  std::string under;  ///< The keys and the prefix that were taken off.
};

/// Applies the options' `rename` and `under`. Throws if several places fit `targets` alike. If none
/// does, the entries are all that the state has.
FoundWeights find_weights(const Dict& targets, const Dict& state, const LoadOptions& options);

}  // namespace firesteel::detail
