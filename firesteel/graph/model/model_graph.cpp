#include "firesteel/graph/model/model_graph.h"

#include <ATen/ScalarOps.h>

#include "firesteel/core/error.h"

namespace firesteel::detail::graph {

std::optional<double> ModelArgument::number() const {
  if (kind != Kind::constant) return {};
  if (constant.isInt() || constant.isDouble()) return constant.toScalar().toDouble();
  if (!constant.isTensor()) return {};
  // Read from its memory, so that no tracer sees a value go to the host.
  const at::Tensor& wrapped = constant.toTensor();
  if (wrapped.scalar_type() == at::kDouble) return *wrapped.const_data_ptr<double>();
  if (wrapped.scalar_type() == at::kLong) return *wrapped.const_data_ptr<int64_t>();
  return {};
}

std::optional<size_t> ModelNode::index_of(std::string_view argument) const {
  return op ? op->schema().argumentIndexWithName(argument) : std::nullopt;
}

const ModelArgument* ModelNode::find(std::string_view argument) const {
  const std::optional<size_t> index = index_of(argument);
  return index ? &arguments[*index] : nullptr;
}

std::optional<Slot> ModelNode::viewed_slot() const {
  if (!op || arguments.empty() || arguments[0].kind != ModelArgument::Kind::slot) return {};
  const std::vector<c10::Argument>& returns = op->schema().returns();
  if (returns.empty() || returns[0].alias_info() == nullptr) return {};
  return arguments[0].slot;
}

std::vector<const ModelArgument*> ModelNode::operands_of(const ModelBody& body) const {
  std::vector<const ModelArgument*> all;
  for (const ModelArgument& argument : arguments) {
    if (argument.kind != ModelArgument::Kind::list) all.push_back(&argument);
    for (const ModelArgument& item : argument.items) all.push_back(&item);
  }
  if (all.size() > body.input_count)
    all.erase(all.begin(), all.end() - static_cast<ptrdiff_t>(body.input_count));
  return all;
}

std::string ModelGraph::describe(const ModelNode& node) const {
  std::string text = node.name;
  if (node.layer() != 0) text += concat(" in layer '", layers[node.layer()].name, "'");
  if (node.python.place.empty()) return text;
  text += concat(" (", node.python.place);
  if (!node.python.code.empty()) text += concat(": `", node.python.code, "`");
  return text + ")";
}

at::Tensor wrap_number(const c10::Scalar& number) {
  return at::native::wrapped_scalar_tensor(number);
}

}  // namespace firesteel::detail::graph
