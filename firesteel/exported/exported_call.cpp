#include "firesteel/exported/exported_call.h"

#include <ATen/autocast_mode.h>

#include <algorithm>

#include "firesteel/core/refusal.h"

namespace firesteel::detail {
namespace {

using graph::ModelPort;

bool takes_tensor(const ModelPort& port) { return port.dtype != c10::ScalarType::Undefined; }

std::string names_of(const std::vector<ModelPort>& ports) {
  std::vector<std::string> names;
  names.reserve(ports.size());
  for (const ModelPort& port : ports) names.push_back(port.name);
  return names.empty() ? "no inputs" : quoted_list(names);
}

// As "[2..512, 8]", with "*" for any size.
std::string shape_of(const ModelPort& port) {
  std::string text;
  for (const auto& [min, max] : port.sizes) {
    if (!text.empty()) text += ", ";
    if (max) {
      text += max == min ? concat(min) : concat(min, "..", *max);
    } else {
      text += min <= 1 ? "*" : concat(min, "..");
    }
  }
  return "[" + text + "]";
}

c10::IValue input_of(const ModelPort& port, const Value& value) {
  if (takes_tensor(port) && value.kind() == Value::Kind::tensor) return value.as<at::Tensor>();
  const std::string name = "the input " + in_quotes(port.name);
  if (!takes_tensor(port)) return value.as<int64_t>(name);
  if (value.is_null()) refuse("expected a tensor for ", name, ", got an undefined one");
  return value.as<at::Tensor>(name);
}

void check_fixed(const ModelPort& port, const Value& value) {
  const c10::IValue& fixed = port.value.constant;
  using Kind = Value::Kind;
  bool is_same = fixed.isNone() && value.is_null();
  if (fixed.isString() && value.kind() == Kind::string)
    is_same = fixed.toStringRef() == value.as<std::string>();
  if (fixed.isBool() && value.kind() == Kind::boolean) is_same = fixed.toBool() == value.as<bool>();
  if (port.value.number() && value.is_number()) is_same = port.value.number() == value.as<double>();
  if (!is_same) {
    refuse("the export has fixed the input ", in_quotes(port.name), " as ", fixed,
           ", and it got something else; export the model with what you want to pass");
  }
}

void take_input(const graph::ModelGraph& graph, const std::string& name, const Value& value,
                graph::ModelValues& inputs) {
  const auto is_named = [&](const ModelPort& port) {
    return port.name == name || port.path == name;
  };
  size_t index = std::ranges::find_if(graph.inputs, is_named) - graph.inputs.begin();
  for (size_t i = 0; index == inputs.size() && i < inputs.size(); ++i) {
    if (name == std::to_string(i)) index = i;
  }
  const bool is_nested = value.kind() == Value::Kind::dict || value.kind() == Value::Kind::list;
  if (index < inputs.size() && !is_nested) {
    if (!inputs[index].isNone())
      refuse("got the input ", in_quotes(graph.inputs[index].name), " twice");
    inputs[index] = input_of(graph.inputs[index], value);
  } else if (const auto fixed = std::ranges::find_if(graph.fixed_inputs, is_named);
             fixed != graph.fixed_inputs.end()) {
    check_fixed(*fixed, value);
  } else if (value.kind() == Value::Kind::dict) {
    for (const auto& [key, item] : value.as<Dict>())
      take_input(graph, concat(name, ".", key), item, inputs);
  } else if (value.kind() == Value::Kind::list) {
    size_t next = 0;
    for (const Value& item : value.as<Value::List>())
      take_input(graph, concat(name, ".", next++), item, inputs);
  } else {
    refuse("it has no input ", in_quotes(name), "; it was exported with ", names_of(graph.inputs));
  }
}

bool is_within(int64_t size, const graph::SizeRange& range) {
  return size >= range.min && size <= range.max.value_or(size);
}

std::string how_to_free(const graph::ModelGraph& graph, const ModelPort& port, size_t dim) {
  if (port.sizes[dim].max != port.sizes[dim].min) return "";
  bool recurs = false;
  for_each_node(graph.body, [&](const graph::ModelNode& node) {
    recurs |= dim < 2 && (node.is("aten::gru") || node.is("aten::lstm"));
  });
  return concat(". If dimension ", dim,
                " should vary, export with torch.export.Dim.DYNAMIC for it in dynamic_shapes",
                recurs ? "; the length of a GRU or an LSTM also needs `with torch.export._patches."
                         "register_gru_while_loop_decomposition():`, or the same for lstm"
                       : "");
}

void check_tensor(const graph::ModelGraph& graph, const ModelPort& port, const at::Tensor& tensor,
                  c10::Device device, std::optional<c10::ScalarType> floats) {
  const auto wanted = [&] { return concat("expected the input ", in_quotes(port.name), " to "); };
  const bool is_floating = isFloatingType(port.dtype);
  const c10::ScalarType dtype = is_floating ? floats.value_or(port.dtype) : port.dtype;
  if (tensor.scalar_type() != dtype && !(is_floating && tensor.is_floating_point() &&
                                         at::autocast::is_autocast_enabled(device.type()))) {
    refuse(wanted(), "have the dtype ", c10::getDtypeNames(dtype).first, ", got ",
           c10::getDtypeNames(tensor.scalar_type()).first);
  }
  if (tensor.device() != device && !(tensor.is_cpu() && tensor.dim() == 0))
    refuse(wanted(), "be on ", device, ", as the model is, got one on ", tensor.device());
  const bool has_rank = tensor.dim() == std::ssize(port.sizes);
  size_t dim = 0;
  while (has_rank && dim < port.sizes.size() && is_within(tensor.sizes()[dim], port.sizes[dim]))
    ++dim;
  if (!has_rank || dim < port.sizes.size()) {
    refuse(wanted(), "have the shape ", shape_of(port), ", got ", tensor.sizes(),
           has_rank ? how_to_free(graph, port, dim) : "");
  }
}

}  // namespace

graph::ModelValues inputs_by_name(const graph::ModelGraph& graph, const Dict& given) {
  graph::ModelValues inputs(graph.inputs.size());
  for (const auto& [name, value] : given) take_input(graph, name, value, inputs);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].isNone()) continue;
    refuse("the input ", in_quotes(graph.inputs[i].name), " is missing; it needs all that it was ",
           "exported with: ", names_of(graph.inputs));
  }
  return inputs;
}

graph::ModelValues inputs_by_position(const graph::ModelGraph& graph, at::TensorList given) {
  if (given.size() != graph.inputs.size()) {
    refuse("expected ", graph.inputs.size(), graph.inputs.size() == 1 ? " input (" : " inputs (",
           names_of(graph.inputs), "), got ", given.size());
  }
  graph::ModelValues inputs;
  for (size_t i = 0; i < given.size(); ++i) inputs.push_back(input_of(graph.inputs[i], given[i]));
  return inputs;
}

void check_inputs(const graph::ModelGraph& graph, const graph::ModelValues& inputs,
                  c10::Device device, std::optional<c10::ScalarType> floats) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const ModelPort& port = graph.inputs[i];
    if (takes_tensor(port)) {
      check_tensor(graph, port, inputs[i].toTensor(), device, floats);
    } else if (!is_within(inputs[i].toInt(), port.sizes[0])) {
      refuse("expected the input ", in_quotes(port.name), " to be in ", shape_of(port), ", got ",
             inputs[i]);
    }
  }
  for (const auto& [lost, kept] : graph.merged_inputs) {
    if (inputs[lost].is(inputs[kept]) || inputs[lost].toTensor().equal(inputs[kept].toTensor()))
      continue;
    refuse("it was exported with one tensor for both ", in_quotes(graph.inputs[lost].name), " and ",
           in_quotes(graph.inputs[kept].name),
           ", so its graph cannot tell them apart, and they differ",
           " now. Export it again with a clone() for one of them");
  }
  for (const graph::SizeCondition& condition : graph.conditions) {
    if (condition.holds(inputs)) continue;
    std::vector<std::string> got;
    got.reserve(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      got.push_back(
          graph.inputs[i].name + " " +
          (inputs[i].isTensor() ? concat(inputs[i].toTensor().sizes()) : concat(inputs[i])));
    }
    refuse("the export holds only where ", condition.text, ", and it got ", short_list(got));
  }
}

Value value_of_output(const c10::IValue& output) {
  if (output.isTensor()) return output.toTensor();
  if (output.isInt()) return output.toInt();
  if (output.isDouble()) return output.toDouble();
  if (output.isBool()) return output.toBool();
  if (output.isString()) return output.toStringRef();
  if (!output.isNone()) refuse("an output is a ", output.tagKind(), ", which a Dict cannot hold");
  return {};
}

}  // namespace firesteel::detail
