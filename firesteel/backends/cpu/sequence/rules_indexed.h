#pragma once

#include "firesteel/backends/cpu/replay/lowering.h"

namespace firesteel::detail::cpu {

/// For `nll_loss`, embeddings, `gather`, `index_select`, and the operators of their backward
/// passes.
void add_indexed_rules(Rules& rules);

}  // namespace firesteel::detail::cpu
