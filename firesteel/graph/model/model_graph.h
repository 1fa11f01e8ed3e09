#pragma once

// A model's forward pass as a list of ATen calls above autograd, with sizes that are computed.
//
// Each call reads *slots* and fills new ones, so each slot is filled once (SSA form). A slot holds
// a tensor or a number. Views and writes in place are ordinary calls here, since autograd has to
// see them. Tracing a run of this graph gives the step's `Graph`, in which they are resolved.

#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "firesteel/core/api.h"
#include "firesteel/core/value.h"
#include "firesteel/graph/model/size_condition.h"

namespace firesteel::detail::graph {

using Slot = uint32_t;     ///< Counts from 0 in each ModelBody.
using LayerId = uint32_t;  ///< An index of `ModelGraph::layers`. The model itself is 0.
inline constexpr Slot kNoSlot = std::numeric_limits<Slot>::max();

struct FIRESTEEL_API ModelArgument {
  enum class Kind : uint8_t { constant, slot, list, device };
  /// What a number in a slot becomes, for the operator's schema.
  enum class Cast : uint8_t { none, tensor, real };

  Kind kind = Kind::constant;  ///< `device` stands for the device that the model runs on.
  c10::IValue constant;
  Slot slot = kNoSlot;
  Cast cast = Cast::none;
  std::vector<ModelArgument> items;
  c10::TypePtr item_type;

  /// The number, if it is a constant one, be it wrapped in a tensor or not.
  std::optional<double> number() const;

  template <class Visit>
  void for_each_slot(const Visit& visit) const {
    if (kind == Kind::slot) visit(slot);
    for (const ModelArgument& item : items) item.for_each_slot(visit);
  }
};

/// What a node does. The comments give its arguments, and a body takes the last of them.
enum class NodeKind : uint8_t {
  call,        ///< Those of `op`, in the order of its schema.
  scalar,      ///< Those of `function`.
  grad_mode,   ///< enabled, operands...
  autocast,    ///< device, dtype, enabled, operands...
  subgraph,    ///< operands...
  cond,        ///< predicate, [operands]. Its bodies are for true and for false.
  while_loop,  ///< [carried], [others]. Its bodies are the condition and the step.
  map,         ///< [mapped], [others]
  scan,        ///< [carried], [mapped], [others]
};

/// An argument that follows the mode of the node's layer.
struct ModeSwitch {
  size_t argument;
  c10::IValue in_training;
  c10::IValue in_evaluation;
};

/// One call of a layer's `forward`. A layer that runs twice has two.
struct LayerCall {
  LayerId layer;
  uint32_t id;

  bool operator==(const LayerCall&) const = default;
};

/// Where Python made a call. All is empty if the file does not say.
struct PythonLine {
  std::string place;  ///< As "model.py:12", in the innermost `forward` that is not PyTorch's own.
  std::string code;   ///< The text of that line.
  /// The line that calls the `autograd.Function` of which the call is a part.
  std::string function;
};

struct SizeRange {
  int64_t min = 0;
  std::optional<int64_t> max;
};

/// A size that differs from call to call.
struct SizeSymbol {
  /// As "batch", if it is a size of an input. Inputs that share a symbol must agree in it, but two
  /// other sizes that share one may only have been equal wherever they were seen.
  std::string name;
  SizeRange range{.min = 1};
  int64_t step = 1;  ///< It is a multiple of this.
  /// In SymPy's notation, as a .pt2 file gave it. Empty for a traced model.
  std::string expression;
  /// Whether a .pt2 file says that it depends on the values of a tensor. It then has no example.
  bool follows_values = false;
};

struct SlotSize {
  int64_t example = 0;           ///< What it is for the example, and always if it has no symbol.
  std::optional<size_t> symbol;  ///< An index of `ModelGraph::symbols`.
};

/// What a slot holds.
struct SlotType {
  enum class Kind : uint8_t { none, tensor, integer, real, boolean };

  Kind kind = Kind::none;  ///< `none` is also an undefined tensor.
  c10::ScalarType dtype = c10::ScalarType::Undefined;
  std::vector<SlotSize> sizes;  ///< An integer has one, for its value.
  bool requires_grad = false;
  /// Whether it had the memory of its node's first argument, which `reshape`, `contiguous` and `to`
  /// give only at times. An export's run finds this, and no file says it.
  bool is_alias = false;
  std::string expression;  ///< Of a real or a boolean, as a symbol's is.
};

struct ModelNode;

struct ModelBody {
  size_t input_count = 0;  ///< The inputs are the first slots.
  size_t slot_count = 0;
  std::vector<ModelNode> nodes;
  std::vector<ModelArgument> outputs;
  std::vector<SlotType> types;  ///< One for each slot. A run does not need them; a writer does.
};

struct FIRESTEEL_API ModelNode {
  NodeKind kind = NodeKind::call;
  std::string name;  ///< As "aten.add.Tensor".
  std::optional<c10::OperatorHandle> op;
  ScalarFunction function = nullptr;
  std::vector<ModelArgument> arguments;
  std::vector<ModelBody> bodies;
  /// One for each result, with lists laid flat. `kNoSlot` drops a result.
  std::vector<Slot> results;
  std::vector<LayerCall> calls;  ///< The layers that it is part of, the innermost last.
  PythonLine python;

  // The analyses fill these.
  std::vector<Slot> spent;  ///< The slots that nothing reads after this node.
  std::optional<ModeSwitch> mode_switch;
  bool only_in_training = false;  ///< In evaluation mode, its result is its first argument.
  bool ignores_autocast = false;

  LayerId layer() const { return calls.empty() ? 0 : calls.back().layer; }
  /// Whether it calls a form of that operator, as in `is("aten::mul")`.
  bool is(std::string_view op_name) const { return op && op->operator_name().name == op_name; }
  /// The index of the argument of that name in the operator's schema.
  std::optional<size_t> index_of(std::string_view argument) const;
  /// The argument of that name, or null.
  const ModelArgument* find(std::string_view argument) const;
  /// The slot of its first argument, if its results are that tensor or views of it.
  std::optional<Slot> viewed_slot() const;
  /// The arguments that become the inputs of one of its bodies.
  std::vector<const ModelArgument*> operands_of(const ModelBody& body) const;
};

struct ModelLayer {
  std::string name;  ///< As "encoder.layers.0". A parent comes before its children.
  LayerId parent = 0;
  std::string type;          ///< Its class in Python, with the package. Empty if it made no call.
  bool was_training = true;  ///< Its mode at the export, as far as the graph shows it.
};

struct ModelWeight {
  enum class Role : uint8_t { parameter, buffer, transient_buffer, constant };

  Role role;
  std::string name;  ///< As "encoder.norm.weight". A tied weight is listed under each name.
  Slot slot;
  LayerId layer = 0;
};

/// An input or an output.
struct ModelPort {
  std::string name;     ///< What users call it.
  std::string path;     ///< Python's argument and the keys within it, joined by dots.
  ModelArgument value;  ///< A slot, or a constant that the export has fixed.
  c10::ScalarType dtype = c10::ScalarType::Undefined;  ///< `Undefined` if it is no tensor.
  std::vector<SizeRange> sizes;                        ///< A number input has one, for its value.
};

/// After a run, a weight or an input takes a value that the run computed.
struct ModelMutation {
  Slot target;
  size_t output;  ///< An index of the body's outputs.
};

/// Why a layer cannot run in the other mode than it was exported in.
struct ModeObstacle {
  LayerId layer;
  bool bars_training;  ///< Otherwise it bars evaluation.
  std::string reason;
};

/// How Python passes a model's inputs, and gets its outputs.
struct PythonSignature {
  /// For a traced model: whether the inputs go by keyword, and not by position.
  bool takes_keywords = false;
  /// For a traced model: the result, of Lists and Dicts with the index of an output in each leaf.
  Value result;
  /// For a model from a .pt2 file: what that said of the call. The .pt2 writer keeps to it for as
  /// long as the inputs and outputs have their names.
  Dict recorded;
};

struct FIRESTEEL_API ModelGraph {
  ModelBody body;
  std::vector<SizeSymbol> symbols;
  PythonSignature signature;
  /// By the names of the symbols in `SizeSymbol::expression`, as a .pt2 file gave them.
  Dict recorded_ranges;
  std::vector<ModelLayer> layers;
  std::vector<ModelWeight> weights;
  std::vector<ModelPort> inputs;        ///< By position.
  std::vector<ModelPort> fixed_inputs;  ///< Arguments such as flags, whose values are in the graph.
  std::vector<ModelPort> outputs;       ///< The `slot` of each is an index of the body's outputs.
  std::vector<ModelMutation> mutations;
  std::vector<SizeCondition> conditions;
  /// Indices of `inputs`: the graph reads the second of a pair wherever Python read the first.
  std::vector<std::pair<size_t, size_t>> merged_inputs;

  // The analyses fill these.
  std::vector<ModeObstacle> obstacles;
  /// Indices of `weights`: the batch counters to which an export in evaluation mode adds nothing.
  std::vector<size_t> idle_counters;

  /// As "aten.linear.default in layer 'fc' (model.py:12: `return self.fc(x)`)".
  std::string describe(const ModelNode& node) const;
};

/// A graph, and the tensors that it runs on.
struct BoundGraph {
  ModelGraph graph;
  std::vector<at::Tensor> weights;  ///< One for each of the graph's. They may be on any device.
};

/// Calls `visit` on each node, those of nested bodies too.
template <class Body, class Visit>
void for_each_node(Body& body, const Visit& visit) {
  for (auto& node : body.nodes) {
    visit(node);
    for (auto& inner : node.bodies) for_each_node(inner, visit);
  }
}

/// A number as LibTorch passes one for a tensor, so that it does not decide the result's dtype.
at::Tensor wrap_number(const c10::Scalar& number);

}  // namespace firesteel::detail::graph
