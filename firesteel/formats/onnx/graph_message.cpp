#include "firesteel/formats/onnx/graph_message.h"

#include <algorithm>

#include "firesteel/core/refusal.h"
#include "firesteel/formats/onnx/messages.h"
#include "firesteel/formats/onnx/node_plan.h"

namespace firesteel::detail::onnx {
namespace {

Wires wires_in(const std::vector<NamedWire>& ports) {
  Wires wires;
  for (const NamedWire& port : ports) wires.push_back(port.wire);
  return wires;
}

// As "fc.weight" or "fc.weight/Transpose".
std::string initializer_name(const OnnxNode& node) {
  if (node.type.empty()) return node.is_constant() ? "constant" : node.name;
  const OnnxNode* source = &node;
  while (!source->type.empty()) source = source->inputs[0].node();
  return initializer_name(*source) + '/' + node.type;
}

class GraphEncoder {
 public:
  explicit GraphEncoder(const OnnxGraph& graph) : plan_(wires_in(graph.outputs)) {
    message_.head = encode(graph, nullptr);
  }

  GraphMessage take() && { return std::move(message_); }

 private:
  using WireId = std::pair<const OnnxNode*, size_t>;
  enum GraphField : uint8_t { kNode = 1, kGraphName, kGraphInput = 11, kGraphOutput };
  enum NodeField : uint8_t { kInput = 1, kOutput, kNodeName, kOpType, kAttribute };

  WireId id_of(const Wire& wire) const { return {plan_.original(wire), wire.index()}; }

  std::string name_of(const Wire& wire) {
    if (!wire) return "";
    const auto [found, is_new] = names_.try_emplace(id_of(wire));
    if (is_new) {
      if (!plan_.is_initializer(wire)) refuse("a rule has read a value outside its graph");
      found->second = value_names_.take(initializer_name(*wire.node()));
      message_.initializers.push_back({found->second, wire});
    }
    return found->second;
  }

  Proto encode(const OnnxNode& node) {
    Proto message;
    for (const Wire& input : node.inputs) message.bytes(kInput, name_of(input));
    for (size_t i = 0; i < node.output_count; ++i) {
      const auto [found, is_new] = names_.try_emplace({&node, i});
      if (is_new) found->second = value_names_.take('/' + node.type);
      message.bytes(kOutput, found->second);
    }
    message.bytes(kNodeName, node_names_.take(node.name.empty() ? node.type : node.name));
    message.bytes(kOpType, node.type);
    for (const OnnxAttribute& attribute : node.attributes) {
      const auto* inner = std::get_if<NestedGraph>(&attribute.content);
      message.message(kAttribute, attribute_message(attribute, inner ? encode(*inner) : Proto()));
    }
    return message;
  }

  // The shapes of its outputs are left open, since they may differ from one pass to the next.
  Proto encode(const NestedGraph& nested) {
    OnnxGraph graph;
    for (const Wire& input : nested.inputs) graph.inputs.push_back({"/input", input});
    for (const Wire& output : nested.outputs) graph.outputs.push_back({"/output", output});
    return encode(graph, &nested);
  }

  Proto encode(const OnnxGraph& graph, const NestedGraph* nested) {
    Proto message;
    message.bytes(kGraphName, nested == nullptr ? "main" : node_names_.take("body"));
    for (const auto& [wanted, wire, axes] : graph.inputs) {
      const std::string& name = names_[id_of(wire)] = value_names_.take(wanted);
      message.message(kGraphInput, value_message(name, wire, axes));
    }
    // An output names a node's result if it is the first to, and is a copy otherwise.
    std::vector<NamedWire> copies;
    for (const auto& [wanted, wire, axes] : graph.outputs) {
      const std::string name = value_names_.take(wanted);
      if (nested != nullptr || wire.is_stored() || !names_.try_emplace(id_of(wire), name).second)
        copies.push_back({name, wire});
      const Wire typed = nested == nullptr ? wire : placeholder(wire.dtype(), std::nullopt);
      message.message(kGraphOutput, value_message(name, typed, axes));
    }
    for (const OnnxNode* node : plan_.nodes_in(nested)) message.message(kNode, encode(*node));
    for (const NamedWire& copy : copies) {
      Proto node = Proto().bytes(kInput, name_of(copy.wire)).bytes(kOutput, copy.name);
      node.bytes(kNodeName, node_names_.take("Identity")).bytes(kOpType, "Identity");
      message.message(kNode, node);
    }
    return message;
  }

  NodePlan plan_;
  std::map<WireId, std::string> names_;
  UniqueNames value_names_;
  UniqueNames node_names_;
  GraphMessage message_;
};

}  // namespace

std::string UniqueNames::take(const std::string& wanted) {
  std::string name = wanted;
  while (!clashes_.try_emplace(name, 0).second)
    name = wanted + '_' + std::to_string(++clashes_[wanted]);
  return name;
}

GraphMessage graph_message(const OnnxGraph& graph) { return GraphEncoder(graph).take(); }

}  // namespace firesteel::detail::onnx
