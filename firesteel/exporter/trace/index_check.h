#pragma once

#include "firesteel/graph/operators.h"

namespace firesteel::detail::exporting {

/// Throws an IndexError if the call would take an index that is out of range. An export tries sizes
/// that the model may not be made for, such as a length beyond its table of positions. On a GPU
/// that index would fail in a kernel, after which the process could not use the GPU again.
void check_indices(const graph::LiveCall& call);

}  // namespace firesteel::detail::exporting
