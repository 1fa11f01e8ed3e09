#include "firesteel/formats/pt2_writer/call_form.h"

#include <algorithm>

#include "firesteel/formats/pt2/pt2_json.h"
#include "firesteel/formats/pt2_writer/python_names.h"
#include "firesteel/io/json.h"

namespace firesteel::detail::pt2 {
namespace {

Dict leaf_tree() { return {{"type", {}}, {"context", {}}, {"children_spec", Value::List()}}; }

// A dict if it has `keys`, and otherwise a tuple.
Dict tree_of(Value::List children, const Value& keys = {}) {
  return {{"type", keys.is_null() ? "builtins.tuple" : "builtins.dict"},
          {"context", write_json(keys)},
          {"children_spec", std::move(children)}};
}

std::string spec_of(Dict tree) { return write_json(Value::List{1, std::move(tree)}); }

bool has_names(const std::vector<graph::ModelPort>& ports, const Value* names) {
  return names != nullptr && std::ranges::equal(ports, names->as<std::vector<std::string>>(), {},
                                                &graph::ModelPort::name);
}

graph::ModelArgument value_of_output(const graph::ModelGraph& graph, size_t index) {
  const graph::ModelArgument& value = graph.outputs.at(index).value;
  return value.kind == graph::ModelArgument::Kind::slot ? graph.body.outputs[value.slot] : value;
}

// For an exported model whose outputs are no longer those of its file.
Value result_by_names(const std::vector<graph::ModelPort>& outputs) {
  if (outputs.size() == 1) return 0;
  Dict result;
  for (size_t i = 0; i < outputs.size(); ++i) result[outputs[i].name] = i;
  return result;
}

}  // namespace

CallForm::CallForm(const graph::ModelGraph& graph) {
  const Dict& recorded = graph.signature.recorded;
  has_recorded_inputs = has_names(graph.inputs, recorded.find("inputs"));
  if (has_recorded_inputs) {
    take_recorded_inputs(graph);
  } else {
    make_inputs(graph);
  }
  if (has_names(graph.outputs, recorded.find("outputs"))) {
    out_spec = text_at(recorded, "out_spec");
    for (size_t i = 0; i < graph.outputs.size(); ++i) outputs.push_back(value_of_output(graph, i));
  } else {
    const Value& result = graph.signature.result;
    out_spec =
        spec_of(result_tree(graph, result.is_null() ? result_by_names(graph.outputs) : result));
  }
  if (recorded.contains("named_tuples")) named_tuples = object_at(recorded, "named_tuples");
}

void CallForm::take_recorded_inputs(const graph::ModelGraph& graph) {
  const Dict& recorded = graph.signature.recorded;
  in_spec = text_at(recorded, "in_spec");
  argument_names = recorded.get<std::vector<std::string>>("argument_names");
  size_t next = 0;
  size_t next_fixed = 0;
  for (const Value& is_fixed : list_at(recorded, "is_fixed")) {
    const graph::ModelPort& port =
        is_fixed.as<bool>() ? graph.fixed_inputs.at(next_fixed++) : graph.inputs.at(next++);
    inputs.push_back({&port, port.path});
  }
}

void CallForm::make_inputs(const graph::ModelGraph& graph) {
  PythonNames names;
  for (const graph::ModelPort& port : graph.inputs) {
    argument_names.push_back(names.take(port.name));
    inputs.push_back({&port, argument_names.back()});
  }
  const Value::List leaves(inputs.size(), leaf_tree());
  in_spec = spec_of(graph.signature.takes_keywords
                        ? tree_of({tree_of({}), tree_of(leaves, argument_names)})
                        : tree_of({tree_of(leaves), tree_of({}, Value::List())}));
}

Dict CallForm::result_tree(const graph::ModelGraph& graph, const Value& result) {
  Value::List children;
  if (result.kind() == Value::Kind::list) {
    for (const Value& item : result.as<Value::List>())
      children.emplace_back(result_tree(graph, item));
    return tree_of(std::move(children));
  }
  if (result.kind() == Value::Kind::dict) {
    Value::List keys;
    for (const auto& [key, item] : result.as<Dict>()) {
      keys.emplace_back(key);
      children.emplace_back(result_tree(graph, item));
    }
    return tree_of(std::move(children), keys);
  }
  outputs.push_back(result.is_null() ? graph::ModelArgument()
                                     : value_of_output(graph, result.as<size_t>()));
  return leaf_tree();
}

}  // namespace firesteel::detail::pt2
