#include "firesteel/formats/pt2/pt2_nodes.h"

#include <algorithm>

#include "firesteel/core/refusal.h"
#include "firesteel/formats/pt2/pt2_json.h"

namespace firesteel::detail::pt2 {
namespace {

using graph::ModelNode;
using graph::NodeKind;

constexpr std::string_view kRegionPrefix = "higher_order.";

// The export drops a `contiguous()` that had nothing to do, but another device or memory format may
// give other strides. `reshape` is `view` wherever `view` works.
const std::map<std::string_view, std::string_view> kSubstitutes = {
    {"aten.view.default", "aten.reshape.default"},
    {"aten._unsafe_view.default", "aten.reshape.default"},
    {"aten.lift_fresh_copy.default", "aten.clone.default"},
};

// The first checks what held at the export, and no longer does on another device or under autocast.
bool is_passed_over(const std::string& name) {
  return name == "aten._assert_tensor_metadata.default" || name == "aten._print.default";
}

// The name in the table of scalar functions, or nothing for an operator.
std::string_view scalar_name(std::string_view name, bool is_operator) {
  if (!is_operator) return name.substr(name.rfind('.') + 1);
  for (const std::string_view size :
       {"sym_size.int", "sym_stride.int", "sym_numel.default", "sym_storage_offset.default"}) {
    if (name.starts_with("aten.") && name.substr(5) == size) return size.substr(0, size.find('.'));
  }
  return {};
}

const Value& argument_in(const Value& input) { return input.as<Dict>("an input").at("arg"); }

}  // namespace

c10::OperatorHandle BodyReader::find_operator(const std::string& name) const {
  const size_t first = name.find('.');
  const size_t last = name.rfind('.');
  if (first == last) refuse("this is not the name of an operator");
  const std::string space = name.substr(0, first);
  const std::string overload = name.substr(last + 1);
  const auto op = c10::Dispatcher::singleton().findSchema(
      {concat(space, "::", name.substr(first + 1, last - first - 1)),
       overload == "default" ? "" : overload});
  if (!op && space == "aten")
    refuse("this LibTorch has no such operator; export the model with the same version of PyTorch");
  if (!op) {
    refuse("this operator is not LibTorch's, and the program has not registered it. Write it with ",
           "PyTorch's operators, or link its library and name its namespace in .operators");
  }
  if (space != "aten" && std::ranges::find(namespaces_, space) == namespaces_.end())
    refuse("operators outside aten run only if you name their namespace in .operators");
  if (name.starts_with("aten.from_file.")) refuse("a model may not open files");
  return *op;
}

void BodyReader::read_call(ModelNode& node, const Value::List& inputs, const SlotNames& names) {
  const auto substitute = kSubstitutes.find(node.name);
  const c10::OperatorHandle named = find_operator(node.name);
  node.op =
      substitute == kSubstitutes.end() ? named : find_operator(std::string(substitute->second));
  const c10::FunctionSchema& schema = node.op->schema();
  std::vector<const Value*> given(schema.arguments().size());
  for (const Value& input : inputs) {
    const std::string& name = text_at(input.as<Dict>("an input"), "name");
    const std::optional<int> index = named.schema().argumentIndexWithName(name);
    if (!index) refuse("it is given ", in_quotes(name), ", but this LibTorch has ", named.schema());
    given[*index] = &argument_in(input);
  }
  for (size_t i = 0; i < given.size(); ++i) {
    const c10::Argument& declared = schema.arguments()[i];
    if (given[i] == nullptr) {
      if (!declared.default_value())
        refuse("it is not given '", declared.name(), "', but this LibTorch has ", schema);
      node.arguments.push_back({.constant = *declared.default_value()});
      continue;
    }
    graph::ModelArgument& argument = node.arguments.emplace_back(names.read(*given[i]));
    const Tagged tagged(*given[i]);
    if (!names.fit(argument, declared.real_type(), declared.N())) {
      refuse("'", declared.name(), "' is given ", in_quotes(tagged.tag), ", but this LibTorch has ",
             schema);
    }
    if (names_dtype_.empty() && tagged.tag == "as_scalar_type" &&
        isFloatingType(dtype_of(tagged.value)))
      names_dtype_ = graph_.describe(node);
  }
}

void BodyReader::read_region(ModelNode& node, const Value::List& inputs, const SlotNames& names) {
  const auto* found =
      std::ranges::find(kRegionForms, node.name.substr(kRegionPrefix.size()), &RegionForm::name);
  if (found == kRegionForms.end()) refuse("this kind of nested graph is not supported");
  const NodeKind kind = node.kind = found->kind;
  const std::string_view form = found->form;
  const size_t fixed = form.size() - (form.ends_with('*') ? 1 : 0);
  if (inputs.size() < fixed || (fixed == form.size() && inputs.size() > fixed))
    refuse("expected ", fixed, " arguments, got ", inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const char wanted = i < fixed ? form[i] : 'v';
    const Value& argument = argument_in(inputs[i]);
    if (wanted == 'g') {
      SlotNames inner(home_);
      const Dict& nested = object_at(object_at(argument.as<Dict>(), "as_graph"), "graph");
      node.bodies.push_back(read(nested, inner, node.calls));
    } else if (kind == NodeKind::autocast && i == 0) {
      node.arguments.push_back(names.device(text_at(argument.as<Dict>(), "as_string")));
    } else if (wanted != '-') {
      node.arguments.push_back(names.read(argument));
      if ((wanted == 'l') != (node.arguments.back().kind == graph::ModelArgument::Kind::list))
        refuse("expected its argument ", i, wanted == 'l' ? " to be" : " not to be", " a list");
    }
  }
  for (const graph::ModelBody& body : node.bodies) {
    if (node.operands_of(body).size() != body.input_count)
      refuse("its graph takes ", body.input_count, " inputs, and is given fewer");
  }
  // A Function's forward pass may have turned gradients off, so that its nodes see none.
  const std::vector<ModelNode>& inner = node.bodies[0].nodes;
  const auto is_plain = [](const ModelNode& one) {
    return one.kind != NodeKind::scalar && one.python.function.empty();
  };
  if (kind == NodeKind::grad_mode && !inner.empty() && std::ranges::none_of(inner, is_plain))
    node.python.function = inner.back().python.function;
}

void BodyReader::read_node(ModelNode& node, const Dict& json, SlotNames& names) {
  const Value::List& inputs = list_at(json, "inputs");
  const bool is_operator = text_at(json, "target") != node.name;
  if (const std::string_view scalar = scalar_name(node.name, is_operator); !scalar.empty()) {
    node.kind = NodeKind::scalar;
    node.function = graph::find_scalar_function(scalar, inputs.size());
    if (node.function == nullptr)
      refuse("this is a Python function, and neither an operator nor one that computes a size");
    for (const Value& input : inputs) node.arguments.push_back(names.read(argument_in(input)));
  } else if (node.name.starts_with(kRegionPrefix)) {
    read_region(node, inputs, names);
  } else {
    read_call(node, inputs, names);
  }
  for (const Value& result : list_at(json, "outputs")) names.define(result, node.results);
  if (std::ranges::count(node.results, graph::kNoSlot) == std::ssize(node.results))
    node.results.clear();
}

graph::ModelBody BodyReader::read(const Dict& json, SlotNames& names,
                                  std::vector<graph::LayerCall> calls) {
  graph::ModelBody body;
  for (const Value& input : list_at(json, "inputs")) {
    std::vector<graph::Slot> slots;
    names.define(input, slots);
    if (slots.size() != 1) refuse("an input of its graph is a list");
    if (slots[0] == graph::kNoSlot) names.skip();
  }
  body.input_count = names.count();
  for (const Value& item : list_at(json, "nodes")) {
    const Dict& fields = item.as<Dict>("a node");
    constexpr std::string_view kOperators = "torch.ops.";
    const std::string& target = text_at(fields, "target");
    ModelNode node{.name = target.substr(target.starts_with(kOperators) ? kOperators.size() : 0),
                   .calls = std::move(calls)};
    layers_.place(node, object_at(fields, "metadata"));
    calls = node.calls;
    if (is_passed_over(node.name)) continue;
    try {
      read_node(node, fields, names);
    } catch (const Error& error) {
      if (std::exchange(has_placed_error_, true)) throw;  // By a node of a nested graph.
      refuse(graph_.describe(node), ": ", error.what());
    }
    body.nodes.push_back(std::move(node));
  }
  for (const Value& output : list_at(json, "outputs")) body.outputs.push_back(names.read(output));
  body.slot_count = names.count();
  body.types = types_.read(json, names);
  return body;
}

}  // namespace firesteel::detail::pt2
