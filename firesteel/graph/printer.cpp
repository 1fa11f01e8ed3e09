#include "firesteel/graph/printer.h"

#include <c10/core/Contiguity.h>
#include <c10/util/StringUtil.h>
#include <c10/util/accumulate.h>

#include <array>

#include "firesteel/core/error.h"

namespace firesteel::detail::graph {
namespace {

std::string short_name(c10::ScalarType dtype) {
  if (dtype == c10::kBool) return "bool";
  if (dtype == c10::kBFloat16) return "bf16";
  const char* const kind = c10::isComplexType(dtype)    ? "c"
                           : c10::isFloatingType(dtype) ? "f"
                           : c10::isSignedType(dtype)   ? "i"
                                                        : "u";
  return concat(kind, 8 * c10::elementSize(dtype));
}

std::string constant_text(const c10::IValue& constant) {
  if (constant.isGenerator()) return "generator";
  if (!constant.isTensor()) return concat(constant);
  const at::Tensor& tensor = constant.toTensor();
  if (!tensor.defined()) return "None";
  return tensor._is_zerotensor() ? "zeros" : concat(c10::IValue(tensor.item()));
}

class GraphPrinter {
 public:
  explicit GraphPrinter(const Graph& graph) : graph_(graph), types_(graph.blocks.size()) {}

  std::string print() {
    constexpr std::array kRoles{"user", "parameter", "buffer", "state", "constant"};
    constexpr std::array kStages{"forward", "backward", "update"};
    std::string text = concat("graph on ", graph_.device, "\n");
    const std::vector<InputUse> uses = graph_.input_uses();
    for (size_t i = 0; i < uses.size(); ++i) {
      const auto& [role, name, operand] = graph_.inputs[i];
      const std::string defined = definition(operand);
      if (uses[i] == InputUse::none) continue;
      text += concat("  ", defined, " = ", kRoles.at(static_cast<size_t>(role)),
                     name.empty() ? "" : " ", name, "\n");
    }
    std::optional<Stage> stage;
    for (const Node& node : graph_.nodes) {
      if (std::exchange(stage, node.stage) != node.stage)
        text += concat(kStages.at(static_cast<size_t>(node.stage)), ":\n");
      text += concat("  ", line_of(node), "\n");
    }
    std::vector<std::string> outputs;
    outputs.reserve(graph_.outputs.size());
    for (const Operand& output : graph_.outputs) outputs.push_back(use(output));
    return concat(text, "return ", c10::Join(", ", outputs), "\n");
  }

 private:
  std::string definition(const Operand& operand) {
    types_[graph_.block(operand)] = to_text(operand.type);
    return concat('%', operand.value, ": ", types_[graph_.block(operand)]);
  }

  // The view is shown only where it is not the one with which the block began.
  std::string use(const Operand& operand) const {
    if (!operand.defined()) return "None";
    const std::string type = to_text(operand.type);
    return concat('%', operand.value, type == types_[graph_.block(operand)] ? "" : " as " + type);
  }

  std::string argument_text(const Argument& argument, const c10::Argument& declared) const {
    if (argument.number)
      return concat('$', *argument.number, ':', graph_.numbers[*argument.number].name);
    if (argument.operands.empty()) return to_text(argument.constant, declared);
    if (!argument.constant.isList()) return use(argument.operands[0]);
    std::vector<std::string> items;
    for (const Operand& operand : argument.operands) {
      items.push_back(operand.defined()
                          ? use(operand)
                          : constant_text(argument.constant.toListRef()[items.size()]));
    }
    return concat('[', c10::Join(", ", items), ']');
  }

  std::string line_of(const Node& node) {
    std::vector<std::string> arguments;
    for (size_t i = 0; i < node.arguments.size(); ++i) {
      const Argument& argument = node.arguments[i];
      const c10::Argument& declared = node.op.schema().arguments()[i];
      const bool is_plain = argument.operands.empty() && !argument.number;
      const auto& usual = declared.default_value();
      if (is_plain && usual && is_same_constant(argument.constant, *usual)) continue;
      const bool is_named = is_plain || (usual && !argument.number);
      arguments.push_back((is_named ? declared.name() + "=" : "") +
                          argument_text(argument, declared));
    }
    std::vector<std::string> results;
    results.reserve(node.fresh.size());
    for (const size_t i : node.fresh) results.push_back(definition(node.results[i]));
    std::string line = concat(c10::Join(", ", results), results.empty() ? "" : " = ", node.name(),
                              '(', c10::Join(", ", arguments), ')');
    for (const InPlaceWrite& write : node.writes) {
      line += concat(&write == node.writes.data() ? " writes %" : ", %", write.before, " -> %",
                     write.after.value);
    }
    return node.draw ? concat(line, " draws #", *node.draw) : line;
  }

  const Graph& graph_;
  std::vector<std::string> types_;  // For each block.
};

}  // namespace

std::string to_text(const Graph& graph) { return GraphPrinter(graph).print(); }

std::string to_text(const TensorType& type) {
  std::string text = concat(short_name(type.dtype), '[', c10::Join(",", type.sizes), ']');
  if (!c10::_compute_contiguous<int64_t>(type.sizes, type.strides,
                                         c10::multiply_integers(type.sizes))) {
    text += concat('{', c10::Join(",", type.strides), '}');
  }
  if (type.offset != 0) text += concat('+', type.offset);
  return concat(text, type.is_conj ? " conj" : "", type.is_neg ? " neg" : "");
}

// The dispatcher passes a dtype as an integer.
std::string to_text(const c10::IValue& constant, const c10::Argument& declared) {
  return constant.isInt() && declared.name().ends_with("dtype")
             ? short_name(constant.toScalarType())
             : constant_text(constant);
}

}  // namespace firesteel::detail::graph
