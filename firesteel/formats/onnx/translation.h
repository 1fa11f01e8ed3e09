#pragma once

#include "firesteel/formats/onnx/graph_message.h"
#include "firesteel/graph/model/model_graph.h"

namespace firesteel::detail::onnx {

/// Applies the rules to each node that an output needs. Outputs that are None are left out.
OnnxGraph translate(const graph::BoundGraph& model);

}  // namespace firesteel::detail::onnx
