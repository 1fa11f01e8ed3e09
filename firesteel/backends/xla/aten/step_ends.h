#pragma once

#include <ATen/core/Tensor.h>

#include "firesteel/backends/xla/runtime/cell.h"

/// Finds where one training step ends and the next begins, in a loop that does not say so. Each
/// step is then the same small program. Otherwise all of them would be compiled as one.
namespace firesteel::detail::xla {

/// Call it with the graph lock, before an operator reads its arguments. Returns whether the
/// operator may be the first of a step: autograd is recording, and `graph` holds a backward pass
/// that has ended.
bool may_begin_step(PendingGraph& graph);

/// Call it for each argument of such an operator. Ends the graph if `argument` is a parameter that
/// the graph has updated, or any parameter once the graph holds several backward passes.
void end_step_before(PendingGraph& graph, const at::Tensor& argument);

}  // namespace firesteel::detail::xla
