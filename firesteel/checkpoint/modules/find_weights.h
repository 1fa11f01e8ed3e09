#pragma once

// Finds a module's weights in a file's contents, where they may lie under keys ("state_dict"),
// behind a prefix ("module."), or beside a second copy, such as an average.

#include "firesteel/checkpoint/modules/module_state.h"

namespace firesteel::detail {

struct FoundWeights {
  Dict entries;       ///< What was found there, by the module's names, unexpected entries too.
  std::string under;  ///< The keys and the prefix that were taken off.
};

/// Applies the options' `rename` and `under`. Throws if several places fit `targets` alike. If none
/// does, the entries are all that the state has.
FoundWeights find_weights(const Dict& targets, const Dict& state, const LoadOptions& options);

}  // namespace firesteel::detail
