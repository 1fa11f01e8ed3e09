#pragma once

#include <cstdint>

namespace firesteel::detail {

/// A hash of the samples that this rank's evaluator has seen in the epoch, kept when no loader
/// splits the data. If all ranks have the same hash, each has evaluated the whole set, so their
/// metrics must not be added up. Get it with `part_of`.
struct SeenSamples {
  uint64_t digest = 0;  ///< 0 if they are not known.
};

}  // namespace firesteel::detail
