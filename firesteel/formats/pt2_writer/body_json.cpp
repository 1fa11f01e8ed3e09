#include "firesteel/formats/pt2_writer/body_json.h"

#include <algorithm>

#include "firesteel/core/refusal.h"
#include "firesteel/formats/pt2/pt2_json.h"
#include "firesteel/formats/pt2/pt2_nodes.h"
#include "firesteel/graph/rewrite/plain_calls.h"

namespace firesteel::detail::pt2 {
namespace {

using graph::ModelNode;
using graph::NodeKind;
using HeldKind = graph::SlotType::Kind;

// Python names a node of several results after its operator, so the results may not be.
constexpr std::string_view kPartStem = "part";

bool is_list(const c10::Argument& result) {
  return result.type()->kind() == c10::TypeKind::ListType;
}

// Gathers the results that the schema has in a list. One with a gap can only stay flat.
void gather_list(const std::vector<c10::Argument>& returns, Value::List& results) {
  const auto lists = std::ranges::count_if(returns, is_list);
  if (lists == 0 || results.size() < returns.size()) return;
  if (lists > 1) refuse("it returns several lists, which is not supported");
  const auto first = results.begin() + (std::ranges::find_if(returns, is_list) - returns.begin());
  const auto end = first + (std::ssize(results) - std::ssize(returns) + 1);
  Value::List tensors;
  for (auto one = first; one != end; ++one) {
    const Value* tensor = one->as<Dict>().find("as_tensor");
    if (tensor == nullptr) return;
    tensors.push_back(*tensor);
  }
  *first = tagged("as_tensors", std::move(tensors));
  results.erase(first + 1, end);
}

}  // namespace

Dict BodyWriter::define(graph::Slot slot, const std::string& name) {
  if (slot != graph::kNoSlot && body_.types[slot].kind != HeldKind::none) {
    arguments_.name(slot, name);
    values_[body_.types[slot].kind][name] = sizes_.json_of(body_.types[slot]);
  }
  return arguments_.json_of(slot);
}

Value::List BodyWriter::define_all(std::span<const graph::Slot> slots, std::string_view stem) {
  Value::List all;
  for (const graph::Slot slot : slots) all.emplace_back(define(slot, names_.numbered(stem)));
  if (all.empty()) all.emplace_back(constant_json({}));
  return all;
}

void BodyWriter::write_call(const ModelNode& node, Dict& json) {
  const std::string& name = node.op->operator_name().name;
  const std::string stem = name.substr(name.find("::") + 2);
  json["target"] = "torch.ops." + graph::label_of(*node.op);
  json["inputs"] = arguments_.inputs_of(node);
  const std::vector<c10::Argument>& returns = node.op->schema().returns();
  Value::List results;
  if (!returns.empty()) {
    const bool is_single = returns.size() == 1 && !is_list(returns[0]);
    results = define_all(node.results, is_single ? stem : kPartStem);
    if (!node.results.empty()) gather_list(returns, results);
  }
  json["outputs"] = std::move(results);
}

void BodyWriter::write_scalar(const ModelNode& node, Dict& json) {
  const bool is_operator = node.name.starts_with("aten.");
  json["target"] = concat(is_operator ? "torch.ops." : "", node.name);
  Value::List inputs;
  for (const graph::ModelArgument& argument : node.arguments) {
    const std::string name = !is_operator ? std::string(1, static_cast<char>('a' + inputs.size()))
                             : inputs.empty() ? "self"
                                              : "dim";
    inputs.emplace_back(named_input(name, arguments_.json_of(argument)));
  }
  json["inputs"] = std::move(inputs);
  json["outputs"] = define_all(node.results, is_operator ? "size" : "number");
}

Dict BodyWriter::nested_json(const graph::ModelBody& body, bool returns_tensor) {
  BodyWriter inner(graph_, body, names_, sizes_, stack_);
  Value::List inputs;
  for (graph::Slot slot = 0; slot < body.input_count; ++slot)
    inputs.emplace_back(inner.define(slot, names_.numbered("operand")));
  inner.write_nodes();
  Value::List outputs;
  for (const graph::ModelArgument& output : body.outputs)
    outputs.emplace_back(inner.arguments_.json_of(output));
  Dict nested{{"name", names_.numbered("subgraph")}};
  nested["graph"] = std::move(inner).finish(std::move(inputs), std::move(outputs), returns_tensor);
  return tagged("as_graph", std::move(nested));
}

void BodyWriter::write_region(const ModelNode& node, Dict& json) {
  const RegionForm& region = *std::ranges::find(kRegionForms, node.kind, &RegionForm::kind);
  json["target"] = concat("torch.ops.higher_order.", region.name);
  Value::List inputs;
  const auto add = [&](Dict argument) {
    inputs.emplace_back(named_input("", std::move(argument)));
  };
  const bool is_autocast = node.kind == NodeKind::autocast;
  size_t next = 0;
  size_t next_body = 0;
  for (const char wanted : region.form) {
    if (wanted == 'g') {
      const bool is_condition = node.kind == NodeKind::while_loop && next_body == 0;
      add(nested_json(node.bodies[next_body++], is_condition));
    } else if (wanted == '-') {  // Whether autocast has a cache, or the identifier of a subgraph.
      add(is_autocast ? constant_json({}) : constant_json(names_.numbered("region")));
    } else if (is_autocast && next == 0) {
      add(tagged("as_string",
                 object_at(arguments_.json_of(node.arguments[next++]), "as_device").at("type")));
    } else if (wanted != '*') {
      const bool is_dtype = is_autocast && next == 1;
      add(arguments_.json_of(node.arguments[next++],
                             is_dtype ? c10::TypeKind::ScalarTypeType : c10::TypeKind::AnyType));
    }
  }
  while (next < node.arguments.size()) add(arguments_.json_of(node.arguments[next++]));
  json["inputs"] = std::move(inputs);
  json["outputs"] = define_all(node.results, kPartStem);
  json["is_hop_single_tensor_return"] = false;
}

void BodyWriter::write_nodes() {
  for (const ModelNode& node : body_.nodes) {
    Dict json{{"metadata", stack_.metadata_of(node)}};
    if (!node.bodies.empty()) {
      write_region(node, json);
    } else if (node.kind == NodeKind::scalar) {
      if (node.results.empty() || node.results[0] == graph::kNoSlot) continue;
      write_scalar(node, json);
    } else {
      try {
        write_call(node, json);
      } catch (const Error& error) {
        refuse(graph_.describe(node), ": ", error.what());
      }
    }
    nodes_.emplace_back(std::move(json));
  }
}

Dict BodyWriter::finish(Value::List inputs, Value::List outputs, bool returns_tensor) && {
  Dict json{{"is_single_tensor_return", returns_tensor}, {"custom_obj_values", Dict()}};
  json["inputs"] = std::move(inputs);
  json["outputs"] = std::move(outputs);
  json["nodes"] = std::move(nodes_);
  for (const auto& [key, kind] : kValueTables) json[key] = std::move(values_[kind]);
  return json;
}

}  // namespace firesteel::detail::pt2
