#pragma once

#include <string>

#include "firesteel/backends/xla/runtime/linearization.h"

namespace firesteel::detail::xla {

/// The trace as a StableHLO module, which FIRESTEEL_XLA_DUMP gets too.
std::string program_text(const Linearization& trace);

/// The graph from `arguments` to `results`, in which every other scalar becomes a constant. Null if
/// it uses a buffer. It needs the graph lock.
std::shared_ptr<const LazyFunction> make_function(LazyList arguments, LazyList results);

}  // namespace firesteel::detail::xla
