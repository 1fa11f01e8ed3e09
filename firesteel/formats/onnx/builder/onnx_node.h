#pragma once

// What is behind a wire. Only the builder and the writer of graphs look at it.

#include "firesteel/formats/onnx/builder/wire.h"

namespace firesteel::detail::onnx {

/// Computes a node's result from the values of its inputs.
using Fold = std::function<at::Tensor(const std::vector<at::Tensor>&)>;

struct OnnxNode {
  OnnxNode();
  OnnxNode(const OnnxNode&) = default;
  OnnxNode& operator=(const OnnxNode&) = delete;
  ~OnnxNode();

  uint64_t order;    ///< Above that of each node that was made before.
  std::string type;  ///< Empty for a constant, a weight and an input of a graph.
  Wires inputs;
  OnnxAttributes attributes;
  size_t output_count = 1;
  std::string name;   ///< Of a weight, or of a node that runtimes should name in an error.
  at::Tensor values;  ///< Of a constant or a weight.
  Fold fold;          ///< Set if the file may hold the result in place of the node.

  bool is_constant() const { return values.defined() && name.empty(); }
};

/// `values` may be on any device. They are read when the file is written.
Wire weight(std::string name, const at::Tensor& values);

/// `result` is new from `op`. Gives a constant in its place if it is small and reads only
/// constants.
Wire folded(const Wire& result, const Fold& fold);
/// As `folded`, for a change of layout, which a weight may go through before it is written.
Wire rearranged(const Wire& result, const Fold& fold);
/// `result` is new from `op`.
Wire named(const Wire& result, std::string name);

/// ONNX's number for it. Refuses a dtype that has none.
int64_t dtype_number(ScalarType dtype);

}  // namespace firesteel::detail::onnx
