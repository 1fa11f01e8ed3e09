#pragma once

// From what a user passes to an exported model to the values of its graph, and back.

#include "firesteel/core/value.h"
#include "firesteel/graph/model/model_run.h"

namespace firesteel::detail {

/// One value for each of the graph's inputs. Refuses a name that it does not have, or lacks.
graph::ModelValues inputs_by_name(const graph::ModelGraph& graph, const Dict& given);
graph::ModelValues inputs_by_position(const graph::ModelGraph& graph, at::TensorList given);

/// Refuses inputs for which the graph is not right. With `floats`, each floating input must have
/// that dtype in place of the export's.
void check_inputs(const graph::ModelGraph& graph, const graph::ModelValues& inputs,
                  c10::Device device, std::optional<c10::ScalarType> floats);

Value value_of_output(const c10::IValue& output);

}  // namespace firesteel::detail
