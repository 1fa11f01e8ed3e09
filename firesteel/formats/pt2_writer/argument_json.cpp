#include "firesteel/formats/pt2_writer/argument_json.h"

#include <c10/core/DefaultDtype.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "firesteel/core/refusal.h"
#include "firesteel/formats/pt2/pt2_json.h"
#include "firesteel/formats/pt2_writer/size_json.h"

namespace firesteel::detail::pt2 {
namespace {

using graph::ModelArgument;

Value real_json(double number) {
  if (std::isnan(number)) return "NaN";
  if (std::isinf(number)) return number > 0 ? "Infinity" : "-Infinity";
  return number;
}

Dict int_json(int64_t number, c10::TypeKind type) {
  using enum c10::TypeKind;
  if (type == ScalarTypeType)
    return tagged("as_scalar_type", number_of(static_cast<c10::ScalarType>(number)));
  if (type == MemoryFormatType) {
    const auto* found = std::ranges::find(kMemoryFormats, static_cast<c10::MemoryFormat>(number));
    return tagged("as_memory_format", found - kMemoryFormats.begin() + 1);
  }
  if (type != LayoutType) return tagged("as_int", number);
  if (static_cast<c10::Layout>(number) != c10::kStrided) refuse("sparse tensors are not supported");
  return tagged("as_layout", kStridedLayout);
}

bool is_number_for_tensor(const ModelArgument& argument) {
  return argument.cast == ModelArgument::Cast::tensor ||
         (argument.constant.isTensor() && argument.constant.toTensor().defined());
}

// Only these let Python pass a number for a tensor.
bool takes_numbers_for_tensors(const c10::OperatorHandle& op) {
  static const std::set<std::string_view> names = {
      "aten::add",      "aten::sub",    "aten::subtract",    "aten::mul",          "aten::multiply",
      "aten::div",      "aten::divide", "aten::true_divide", "aten::floor_divide", "aten::to",
      "aten::_to_copy", "aten::copy",   "aten::_conj"};
  std::string_view name = op.operator_name().name;
  if (name.ends_with('_')) name.remove_suffix(1);
  return names.contains(name) || !name.starts_with("aten::");
}

bool is_default(const ModelArgument& argument, const c10::Argument& declared) {
  return argument.kind == ModelArgument::Kind::constant && !argument.constant.isTensor() &&
         declared.default_value() == argument.constant;
}

// What a factory leaves open. The device must be named to follow the model's, and a program in C++
// may have another default dtype than Python has.
std::optional<Dict> factory_option(const graph::ModelNode& call, size_t index,
                                   const std::vector<graph::SlotType>& types) {
  const std::vector<c10::Argument>& declared = call.op->schema().arguments();
  const ModelArgument& given = call.arguments[index];
  if (given.kind != ModelArgument::Kind::constant || !given.constant.isNone() ||
      !call.find("pin_memory") || declared[0].type()->kind() == c10::TypeKind::TensorType) {
    return {};
  }
  if (declared[index].name() == "device") return constant_json(c10::Device(c10::kCPU));
  const c10::ScalarType usual = c10::get_default_dtype_as_scalartype();
  if (declared[index].name() == "dtype" && usual != at::kFloat && !call.results.empty() &&
      call.results[0] != graph::kNoSlot && types[call.results[0]].dtype == usual) {
    return tagged("as_scalar_type", number_of(usual));
  }
  return {};
}

}  // namespace

Dict constant_json(const c10::IValue& constant, c10::TypeKind type) {
  if (constant.isNone()) return tagged("as_none", true);
  if (constant.isBool()) return tagged("as_bool", constant.toBool());
  if (constant.isInt()) return int_json(constant.toInt(), type);
  if (constant.isDouble()) return tagged("as_float", real_json(constant.toDouble()));
  if (constant.isString()) return tagged("as_string", constant.toStringRef());
  if (constant.isComplexDouble()) {
    const c10::complex<double> number = constant.toComplexDouble();
    return tagged("as_complex",
                  Dict{{"real", real_json(number.real())}, {"imag", real_json(number.imag())}});
  }
  if (constant.isDevice()) {
    const std::string name = c10::DeviceTypeName(constant.toDevice().type(), /*lower_case=*/true);
    return tagged("as_device", Dict{{"type", name}, {"index", {}}});
  }
  if (constant.isTensor()) {
    const at::Tensor& tensor = constant.toTensor();
    if (!tensor.defined()) return constant_json({});
    if (tensor.unsafeGetTensorImpl()->is_wrapped_number()) return constant_json(tensor.item());
  }
  refuse("a .pt2 file cannot hold an argument of the kind ", constant.tagKind());
}

Dict named_input(std::string_view name, Dict argument, bool is_keyword) {
  Dict input{{"name", std::string(name)}, {"kind", is_keyword ? 2 : 1}};
  input["arg"] = std::move(argument);
  return input;
}

Dict ArgumentWriter::json_of(graph::Slot slot) const {
  using enum graph::SlotType::Kind;
  if (slot == graph::kNoSlot || names_[slot].empty()) return constant_json({});
  const graph::SlotType::Kind kind = body_.types[slot].kind;
  if (kind == tensor) return tagged("as_tensor", tagged("name", names_[slot]));
  return tagged(kind == integer ? "as_sym_int"
                : kind == real  ? "as_sym_float"
                                : "as_sym_bool",
                tagged("as_name", names_[slot]));
}

// A list has one tag for all its items, so it takes the first here that any of them has.
Dict ArgumentWriter::list_json(const std::vector<ModelArgument>& items) const {
  std::vector<Dict> all;
  all.reserve(items.size());
  for (const ModelArgument& item : items) all.push_back(json_of(item));
  const auto has = [&](std::string_view tag) {
    return std::ranges::any_of(all, [&](const Dict& one) { return one.contains(tag); });
  };
  if (has("as_none")) return tagged("as_optional_tensors", all);
  std::string tag = all.empty() ? "as_int" : all[0].begin()->first;
  if (has("as_float") && has("as_int")) tag = "as_float";
  if (has("as_sym_bool")) tag = "as_sym_bool";
  if (has("as_sym_int")) tag = has("as_float") ? "as_sym_float" : "as_sym_int";
  if (has("as_sym_float")) tag = "as_sym_float";
  if (has("as_tensor")) tag = "as_tensor";

  Value::List list;
  for (size_t i = 0; i < all.size(); ++i) {
    const bool is_slot = items[i].kind == ModelArgument::Kind::slot;
    const Value& value = all[i].begin()->second;
    if (tag == "as_tensor") {
      if (!is_slot) refuse("a .pt2 file cannot hold a list of both tensors and constants");
      list.emplace_back(tagged("name", names_[items[i].slot]));
    } else if (tag.starts_with("as_sym_") && !is_slot) {
      list.emplace_back(tagged("as_" + tag.substr(tag.rfind('_') + 1), value));
    } else {
      list.push_back(value);
    }
  }
  static const std::map<std::string, std::string> of_lists = {{"as_tensors", "as_nested_tensors"},
                                                              {"as_ints", "as_int_lists"},
                                                              {"as_floats", "as_float_lists"}};
  return tagged(of_lists.contains(tag) ? of_lists.at(tag) : tag + "s", std::move(list));
}

Dict ArgumentWriter::json_of(const ModelArgument& argument, c10::TypeKind type) const {
  using Kind = ModelArgument::Kind;
  if (argument.kind == Kind::slot) return json_of(argument.slot);
  if (argument.kind == Kind::list) return list_json(argument.items);
  if (argument.kind == Kind::device) return constant_json(c10::Device(c10::kCPU));
  if (!argument.constant.isList()) return constant_json(argument.constant, type);
  std::vector<ModelArgument> items;
  for (const c10::IValue& item : argument.constant.toListRef()) items.push_back({.constant = item});
  return list_json(items);
}

Dict ArgumentWriter::input_json(const graph::ModelNode& call, size_t index) const {
  const c10::Argument& declared = call.op->schema().arguments()[index];
  if (is_number_for_tensor(call.arguments[index]) && !takes_numbers_for_tensors(*call.op))
    refuse("Python cannot pass a number for its tensor '", declared.name(), "'");
  c10::TypePtr type = declared.real_type();
  if (type->kind() == c10::TypeKind::OptionalType) type = type->containedType(0);
  return json_of(call.arguments[index], type->kind());
}

Value::List ArgumentWriter::inputs_of(const graph::ModelNode& call) const {
  const std::vector<c10::Argument>& declared = call.op->schema().arguments();
  Value::List inputs;
  bool precedes_positional = false;
  for (size_t i = declared.size(); i-- > 0;) {
    std::optional<Dict> json = factory_option(call, i, body_.types);
    if (!json && !precedes_positional && is_default(call.arguments[i], declared[i])) continue;
    precedes_positional = !declared[i].kwarg_only();
    inputs.emplace_back(named_input(declared[i].name(), json ? *json : input_json(call, i),
                                    declared[i].kwarg_only()));
  }
  std::ranges::reverse(inputs);
  return inputs;
}

}  // namespace firesteel::detail::pt2
