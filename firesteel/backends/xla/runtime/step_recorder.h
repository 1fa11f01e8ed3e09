#pragma once

#include <ATen/core/Tensor.h>

#include "firesteel/backends/xla/runtime/cell.h"

/// While a program is planned, finds its steady optimizer step among the graphs that it ends. A
/// step is all that touches parameters or gradients, from one update of parameters to the next. The
/// third is steady: the process then ends, so that the program writes no results. All need the
/// graph lock.
namespace firesteel::detail::xla {

/// Call it for each tensor that is read.
void note_possible_parameter(const at::Tensor& tensor);
void note_possible_update(const at::Tensor& tensor);

/// `cells` are those of the trace's roots.
void record_planned_graph(const Linearization& trace, const std::vector<StorageCell*>& cells,
                          Cut cut);

}  // namespace firesteel::detail::xla
