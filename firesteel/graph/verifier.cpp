#include "firesteel/graph/verifier.h"

#include <ATen/EmptyTensor.h>

#include <unordered_set>

#include "firesteel/core/error.h"

namespace firesteel::detail::graph {
namespace {

class Verifier {
 public:
  Verifier(const Graph& graph, std::string_view maker)
      : graph_(graph),
        maker_(maker),
        held_(graph.blocks.size(), kNoValue),
        is_defined_(graph.block_of.size()) {}

  void run() {
    for (const Input& input : graph_.inputs) begin_block(input.operand);
    const std::vector<ValueId> of_inputs = held_;
    for (const Node& node : graph_.nodes) check_node(node);
    node_ = nullptr;
    for (const Operand& output : graph_.outputs) {
      if (!output.defined()) continue;
      check_read(output);
      if (of_inputs[graph_.block(output)] != kNoValue)
        refuse("the output %", output.value, " lies in an input's block");
    }
  }

 private:
  template <class... Words>
  [[noreturn]] void refuse(const Words&... words) const {
    const std::string place =
        node_ == nullptr ? ""
                         : concat(" node ", node_ - graph_.nodes.data(), " (", node_->name(), "):");
    fail("graph::verify", "the graph is broken after ", maker_, ":", place, " ", words...);
  }

  BlockId block_of(ValueId value) const {
    if (value >= graph_.block_of.size() || graph_.block_of[value] >= graph_.blocks.size())
      refuse("%", value, " has no block");
    return graph_.block_of[value];
  }

  void check_current(ValueId value) const {
    const ValueId held = held_[block_of(value)];
    if (!is_defined_[value]) refuse("%", value, " is read before it is defined");
    if (held != value) refuse("%", value, " is read after %", held, " has overwritten it");
  }

  void check_read(const Operand& operand) const {
    check_current(operand.value);
    const TensorType& type = operand.type;
    if (type.sizes.size() != type.strides.size()) refuse("%", operand.value, " lacks strides");
    const size_t reach = at::detail::computeStorageNbytes(
        type.sizes, type.strides, c10::elementSize(type.dtype), type.offset);
    if (const size_t bytes = graph_.blocks[graph_.block(operand)].bytes; reach > bytes)
      refuse("a view of %", operand.value, " reaches ", reach, " bytes, and its block has ", bytes);
  }

  void define(const Operand& operand) {
    held_[block_of(operand.value)] = operand.value;
    if (is_defined_[operand.value]) refuse("%", operand.value, " is defined twice");
    is_defined_[operand.value] = true;
    check_read(operand);
  }

  void begin_block(const Operand& operand) {
    if (held_[block_of(operand.value)] != kNoValue)
      refuse("%", operand.value, " begins a block that has begun before");
    define(operand);
  }

  void check_node(const Node& node) {
    const bool follows_update = node_ != nullptr && node_->stage == Stage::update;
    node_ = &node;
    if (follows_update && node.stage != Stage::update) refuse("it comes after the update");
    if (const size_t wanted = node.op.schema().arguments().size(); node.arguments.size() != wanted)
      refuse("expected ", wanted, " arguments, got ", node.arguments.size());
    for (const Argument& argument : node.arguments) {
      if (argument.number &&
          (*argument.number >= graph_.numbers.size() || node.stage != Stage::update))
        refuse("it cannot have the number input $", *argument.number);
    }
    std::unordered_set<BlockId> given;
    Node::for_each_operand(node, [&](const Operand& operand) {
      check_read(operand);
      if (!node.writes.empty()) given.insert(graph_.block(operand));
    });
    for (const InPlaceWrite& write : node.writes) {
      check_current(write.before);
      const BlockId block = block_of(write.after.value);
      if (block != block_of(write.before) || !given.contains(block))
        refuse("it writes %", write.after.value, " to a block that it was not given");
      define(write.after);
    }
    for (const size_t i : node.fresh) {
      if (i >= node.results.size()) refuse("it has no result ", i);
      begin_block(node.results[i]);
    }
  }

  const Graph& graph_;
  std::string_view maker_;
  std::vector<ValueId> held_;  // For each block.
  std::vector<bool> is_defined_;
  const Node* node_ = nullptr;
};

}  // namespace

void verify(const Graph& graph, std::string_view maker) { Verifier(graph, maker).run(); }

}  // namespace firesteel::detail::graph
