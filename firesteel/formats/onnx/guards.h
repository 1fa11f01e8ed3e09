#pragma once

// ONNX cannot assert, so what a model assumes becomes a few nodes at which a run fails.

#include "firesteel/formats/onnx/builder/op_call.h"
#include "firesteel/graph/model/model_graph.h"

namespace firesteel::detail::onnx {

class RunGuards {
 public:
  /// `holds` is a bool of rank 0.
  void require(const Wire& holds, const std::string& what);
  /// The ranges of the graph's sizes, its conditions and its merged inputs. `inputs` go by
  /// position.
  void require_inputs(const graph::ModelGraph& graph, const Wires& inputs);
  /// A call for which `is_assertion` holds.
  void require_call(const OpCall& call);

  /// `x`, once all that is required holds. It is `x` itself if nothing is.
  Wire after(const Wire& x) const;

 private:
  void require_range(const Wire& size, const graph::SizeSymbol& symbol, int64_t least,
                     const std::string& name);

  Wire zero_;  // It has passed each guard.
};

bool is_assertion(const c10::OperatorHandle& op);

}  // namespace firesteel::detail::onnx
