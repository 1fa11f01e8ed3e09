#pragma once

// Runs a graph that is about to be written, to see its types and to compare it with the model.

#include <functional>

#include "firesteel/graph/model/model_run.h"

namespace firesteel::detail::exporting {

/// What the model gave for some inputs.
struct Evidence {
  graph::ModelValues inputs;
  graph::ModelValues outputs;
  std::string complaint;  ///< What to tell the user if a graph gives something else.
};

using NodeObserver = std::function<void(const graph::ModelNode&, const graph::ModelValues& slots)>;

/// Returns the value of each output port. It leaves the weights, the inputs and the generators as
/// they were.
graph::ModelValues run_graph(const graph::BoundGraph& model, const graph::ModelValues& inputs,
                             c10::Device device, const NodeObserver& observer = {});

/// Refuses unless the graph gives what the model gave. With `is_rewritten`, axes of size 1 do not
/// count, and nor do the values if the graph draws random numbers.
void require_same_results(const graph::BoundGraph& model, const Evidence& evidence,
                          c10::Device device, bool is_rewritten, const NodeObserver& observer = {});

/// Whether the node's result in that slot has the memory of its first argument.
bool is_alias_in(const graph::ModelNode& node, graph::Slot result, const graph::ModelValues& slots);

}  // namespace firesteel::detail::exporting
