#include "firesteel/exporter/script_call.h"

#include <torch/csrc/jit/api/function_impl.h>
#include <torch/csrc/jit/api/module.h>
#include <torch/csrc/jit/passes/canonicalize_graph_fuser_ops.h>
#include <torch/csrc/jit/passes/inliner.h>
#include <torch/csrc/jit/runtime/graph_executor.h>

#include "firesteel/core/refusal.h"

namespace firesteel::detail {

Value value_of_result(const c10::IValue& result) {
  const NestingGuard nesting;
  if (result.isTensor()) return result.toTensor();
  if (result.isNone()) return {};
  if (result.isGenericDict()) {
    Dict entries;
    for (const auto& entry : result.toGenericDict())
      entries[entry.key().isString() ? entry.key().toStringRef() : concat(entry.key())] =
          value_of_result(entry.value());
    return entries;
  }
  if (!result.isList() && !result.isTuple())
    refuse("expected it to return tensors, got a ", result.tagKind());
  Value::List items;
  for (const c10::IValue& item :
       result.isList() ? result.toListRef() : result.toTupleRef().elements().asArrayRef())
    items.push_back(value_of_result(item));
  return items;
}

// TorchScript's optimizer would rewrite the code after some calls, so it is off. One of its passes
// still runs, since it turns a saved trace's constants back into numbers, which decide no dtype.
std::function<Value(const ExportExamples&)> exporting::call_of_script(
    const torch::jit::Module& script) {
  const std::optional<torch::jit::Method> method = script.find_method("forward");
  if (!method) refuse("expected the jit::Module to have a method 'forward'");
  const std::shared_ptr<torch::jit::Graph> graph = method->graph()->copy();
  torch::jit::Inline(*graph);
  torch::jit::CanonicalizeOps(graph);
  const auto forward = std::make_shared<torch::jit::GraphFunction>("forward", graph, nullptr);
  forward->setSchema(method->function().getSchema());

  return [forward, self = script._ivalue()](const ExportExamples& examples) {
    const torch::jit::GraphOptimizerEnabledGuard as_written(false);
    torch::jit::Kwargs named;
    torch::jit::Stack inputs = {self};
    if (examples.kind() == Value::Kind::dict) {
      for (const auto& [name, value] : examples.as<Dict>())
        named[name] = value.as<at::Tensor>(name);
    } else {
      for (const Value& value : examples.as<Value::List>())
        inputs.emplace_back(value.as<at::Tensor>());
    }
    return value_of_result((*forward)(std::move(inputs), named));
  };
}

}  // namespace firesteel::detail
