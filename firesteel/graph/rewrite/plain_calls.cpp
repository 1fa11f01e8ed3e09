#include "firesteel/graph/rewrite/plain_calls.h"

#include <algorithm>
#include <map>

#include "firesteel/core/error.h"
#include "firesteel/graph/model/analysis.h"

namespace firesteel::detail::graph {
namespace {

bool is_written(const c10::Argument& argument) {
  return argument.alias_info() != nullptr && argument.alias_info()->isWrite();
}

// As "aten::add" for "aten::add_", and "aten::__and__" for "aten::__iand__".
std::string plain_name(std::string name) {
  constexpr std::string_view kAugmented = "aten::__i";
  if (name.starts_with(kAugmented)) return name.erase(kAugmented.size() - 1, 1);
  if (name.ends_with('_') && !name.ends_with("__")) name.pop_back();
  return name;
}

const std::vector<c10::OperatorHandle>& overloads_of(const std::string& name) {
  using Overloads = std::map<std::string, std::vector<c10::OperatorHandle>>;
  static const Overloads all = [] {
    Overloads found{{"", {}}};
    c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
    for (const c10::OperatorName& one : dispatcher.getAllOpNames()) {
      if (const auto op = dispatcher.findSchema(one)) found[one.name].push_back(*op);
    }
    return found;
  }();
  return all.at(all.contains(name) ? name : "");
}

bool stands_for(const c10::FunctionSchema& plain, const c10::FunctionSchema& writing) {
  if (plain.is_mutable() || plain.returns().size() != writing.returns().size()) return false;
  auto next = plain.arguments().begin();
  for (const c10::Argument& argument : writing.arguments()) {
    if (argument.is_out()) continue;
    if (next == plain.arguments().end() || *next->type() != *argument.type()) return false;
    ++next;
  }
  return std::all_of(next, plain.arguments().end(), [](const c10::Argument& more) {
    return more.kwarg_only() && more.default_value();
  });
}

}  // namespace

std::optional<c10::OperatorHandle> plain_form(const c10::OperatorHandle& op) {
  if (!op.schema().is_mutable()) return {};
  const std::string name = plain_name(op.operator_name().name);
  std::optional<c10::OperatorHandle> best;
  for (const char* ending : {"", "_functional"}) {
    for (const c10::OperatorHandle& other : overloads_of(name + ending)) {
      if (!stands_for(other.schema(), op.schema())) continue;
      if (!best || other.schema().arguments().size() < best->schema().arguments().size())
        best = other;
    }
  }
  return best;
}

bool is_rewritten_away(const c10::OperatorHandle& op) {
  const std::string& name = op.operator_name().name;
  return name == "aten::fill_diagonal_" || name == "aten::requires_grad_";
}

std::vector<size_t> written_arguments(const ModelNode& node) {
  std::vector<size_t> written;
  for (size_t i = 0; node.op && i < node.arguments.size(); ++i) {
    if (is_written(node.op->schema().arguments()[i])) written.push_back(i);
  }
  return written;
}

bool is_one_of(const ModelNode& node, std::string_view names) {
  constexpr std::string_view kSpace = "aten::";
  if (!node.op || !node.op->operator_name().name.starts_with(kSpace)) return false;
  const std::string word = ' ' + node.op->operator_name().name.substr(kSpace.size()) + ' ';
  return (' ' + std::string(names) + ' ').find(word) != std::string::npos;
}

std::string label_of(const c10::OperatorHandle& op) {
  auto [name, overload] = op.operator_name();
  name.replace(name.find("::"), 2, ".");
  return concat(name, '.', overload.empty() ? "default" : overload);
}

ModelNode call_of(const c10::OperatorHandle& op, std::vector<ModelArgument> arguments) {
  const std::vector<c10::Argument>& declared = op.schema().arguments();
  while (arguments.size() < declared.size())
    arguments.push_back(
        {.constant = declared[arguments.size()].default_value().value_or(c10::IValue())});
  return {.name = label_of(op), .op = op, .arguments = std::move(arguments)};
}

ModelNode call_of(const std::string& name, const char* overload,
                  std::vector<ModelArgument> arguments) {
  return call_of(
      c10::Dispatcher::singleton().findSchemaOrThrow(("aten::" + name).c_str(), overload),
      std::move(arguments));
}

void redirect(ModelNode& node, ModelNode call) {
  node.name = std::move(call.name);
  node.op = call.op;
  node.arguments = std::move(call.arguments);
}

void for_each_read(std::vector<ModelArgument>& arguments,
                   c10::function_ref<void(ModelArgument&)> visit) {
  for (ModelArgument& argument : arguments) {
    for_each_read(argument.items, visit);
    if (argument.kind == ModelArgument::Kind::slot) visit(argument);
  }
}

void drop_unlisted_outputs(ModelGraph& graph) {
  const std::vector<ModelArgument> all = std::exchange(graph.body.outputs, {});
  const auto keep = [&](auto& index) {
    graph.body.outputs.push_back(all[index]);
    index = graph.body.outputs.size() - 1;
  };
  for (ModelMutation& mutation : graph.mutations) keep(mutation.output);
  for (ModelPort& port : graph.outputs) {
    if (port.value.kind == ModelArgument::Kind::slot) keep(port.value.slot);
  }
}

void refresh_spent_slots(ModelBody& body) {
  for_each_node(body, [](ModelNode& node) { node.spent.clear(); });
  find_spent_slots(body);
}

}  // namespace firesteel::detail::graph
