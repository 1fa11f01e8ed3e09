#pragma once

#include <cstdint>

namespace firesteel::detail {

/// Which samples this rank's evaluator has seen in the epoch, of data that no loader splits. If all
/// ranks have seen the same, their metrics are not added up. It is a `part_of` the engine.
struct SeenSamples {
  uint64_t digest = 0;  ///< 0 if they are not known.
};

}  // namespace firesteel::detail
