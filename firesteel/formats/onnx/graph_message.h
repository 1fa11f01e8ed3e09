#pragma once

// Turns wires into a GraphProto, all but the values of its initializers.

#include <unordered_map>

#include "firesteel/formats/onnx/builder/wire.h"
#include "firesteel/io/protobuf.h"

namespace firesteel::detail::onnx {

/// An input, an output or an initializer.
struct NamedWire {
  std::string name;
  Wire wire;
  std::vector<std::string> axes;  ///< A name at the place of each dynamic size.
};

struct OnnxGraph {
  std::vector<NamedWire> inputs;
  std::vector<NamedWire> outputs;
};

struct GraphMessage {
  Proto head;
  std::vector<NamedWire> initializers;
};

/// Where names clash, inputs keep theirs before outputs, and outputs before weights.
GraphMessage graph_message(const OnnxGraph& graph);

class UniqueNames {
 public:
  /// `wanted`, with a number after it if it is taken.
  std::string take(const std::string& wanted);

 private:
  std::unordered_map<std::string, size_t> clashes_;
};

}  // namespace firesteel::detail::onnx
