#pragma once

#include "firesteel/exporter/sizes/probe_set.h"

namespace firesteel::detail::exporting {

/// Makes dry runs along an axis, up to a size of a million, and traces the model where one differs
/// from what the probes foretell. If that would cost too much, it ends the axis's range before that
/// size, with a warning. A model that dry runs cannot follow is traced at doubling sizes instead.
/// The other axes have the sizes of `base`.
void check_far_sizes(ProbeSet& probes, const AxisSizes& base, size_t axis);

}  // namespace firesteel::detail::exporting
