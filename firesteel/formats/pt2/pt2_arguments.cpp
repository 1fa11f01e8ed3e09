#include "firesteel/formats/pt2/pt2_arguments.h"

#include <algorithm>
#include <limits>

#include "firesteel/core/refusal.h"
#include "firesteel/formats/pt2/pt2_json.h"

namespace firesteel::detail::pt2 {
namespace {

using graph::ModelArgument;
using ArgumentKind = ModelArgument::Kind;

// The tag of the items, if `tag` is that of a list.
std::string_view tag_of_items(std::string_view tag) {
  if (tag == "as_nested_tensors") return "as_tensors";
  if (tag == "as_int_lists") return "as_ints";
  if (tag == "as_float_lists") return "as_floats";
  return tag.ends_with('s') ? tag.substr(0, tag.size() - 1) : std::string_view();
}

bool is_union(std::string_view tag) {
  return tag.starts_with("as_sym_") || tag == "as_optional_tensor";
}

double real_of(const Value& value) {
  if (value.kind() != Value::Kind::string) return value.as<double>("a float");
  using Limits = std::numeric_limits<double>;
  const std::string& text = value.as<std::string>();
  if (text == "NaN") return Limits::quiet_NaN();
  if (text != "Infinity" && text != "-Infinity") refuse(in_quotes(text), " is not a float");
  return text == "Infinity" ? Limits::infinity() : -Limits::infinity();
}

c10::MemoryFormat memory_format_of(int64_t number) {
  if (number < 1 || number > std::ssize(kMemoryFormats))
    refuse("the memory format ", number, " is unknown");
  return kMemoryFormats[number - 1];
}

c10::IValue constant_of(std::string_view tag, const Value& value) {
  if (tag == "as_none") return {};
  if (tag == "as_int") return value.as<int64_t>("an int");
  if (tag == "as_float") return real_of(value);
  if (tag == "as_bool") return value.as<bool>("a bool");
  if (tag == "as_string") return value.as<std::string>("a string");
  if (tag == "as_scalar_type") return dtype_of(value);
  if (tag == "as_memory_format") return memory_format_of(value.as<int64_t>("a memory format"));
  if (tag == "as_complex") {
    const Dict& parts = value.as<Dict>("a complex number");
    return c10::complex<double>(real_of(parts.at("real")), real_of(parts.at("imag")));
  }
  if (tag == "as_layout") {
    if (value.as<int64_t>("a layout") != kStridedLayout) refuse("sparse tensors are not supported");
    return c10::kStrided;
  }
  if (tag == "as_custom_obj") {
    refuse("it uses an object of the class ", in_quotes(text_at(value.as<Dict>(), "class_fqn")),
           ", which is code and not data");
  }
  refuse("an argument of the kind ", in_quotes(tag), " is not supported");
}

bool is_enum(c10::TypeKind kind) {
  using enum c10::TypeKind;
  return kind == ScalarTypeType || kind == LayoutType || kind == MemoryFormatType;
}

bool fit_constant(c10::IValue& constant, c10::TypeKind kind) {
  using enum c10::TypeKind;
  if (kind == StringType) return constant.isString();
  if (kind == DeviceObjType) return constant.isDevice();
  if (!constant.isScalar()) return false;
  if (kind == TensorType) constant = graph::wrap_number(constant.toScalar());
  if (kind == TensorType || kind == NumberType) return true;
  if (constant.isComplexDouble()) return false;
  if (kind == FloatType) {
    constant = constant.toScalar().toDouble();
  } else if (kind == BoolType) {
    constant = constant.toScalar().toBool();
  } else if ((kind == IntType || kind == SymIntType) && !constant.isDouble()) {
    constant = constant.toScalar().toLong();
  } else {
    return is_enum(kind) && constant.isInt();
  }
  return true;
}

}  // namespace

graph::Slot SlotNames::add(const std::string& name, bool is_tensor) {
  holds_tensor_.push_back(is_tensor);
  return slots_[name] = static_cast<graph::Slot>(count() - 1);
}

std::optional<graph::Slot> SlotNames::find(const std::string& name) const {
  const auto found = slots_.find(name);
  return found == slots_.end() ? std::nullopt : std::optional(found->second);
}

graph::Slot SlotNames::slot_of(const std::string& name) const {
  const std::optional<graph::Slot> slot = find(name);
  if (!slot) refuse("it reads ", in_quotes(name), ", which nothing has made");
  return *slot;
}

void SlotNames::define(const Value& result, std::vector<graph::Slot>& slots) {
  const auto define_one = [&](const auto& self, std::string_view tag, const Value& value) -> void {
    if (const std::string_view items = tag_of_items(tag); !items.empty()) {
      for (const Value& item : value.as<Value::List>("a list of results")) self(self, items, item);
    } else if (is_union(tag)) {
      const Tagged inner(value);
      self(self, inner.tag, inner.value);
    } else if (tag == "as_tensor") {
      slots.push_back(add(text_at(value.as<Dict>("a tensor"), "name"), true));
    } else if (tag == "as_name") {
      slots.push_back(add(value.as<std::string>("a name"), false));
    } else {
      constant_of(tag, value);  // It refuses what is no constant either.
      slots.push_back(graph::kNoSlot);
    }
  };
  const Tagged tagged(result);
  define_one(define_one, tagged.tag, tagged.value);
}

ModelArgument SlotNames::device(const std::string& type) const {
  if (type == home_) return {.kind = ArgumentKind::device};
  if (type != "cpu" && type != "cuda" && type != "xla")
    refuse("it names the device ", in_quotes(type), ", but the model was on ", in_quotes(home_));
  return {.constant = c10::Device(type)};
}

ModelArgument SlotNames::read_one(std::string_view tag, const Value& value) const {
  if (const std::string_view items = tag_of_items(tag); !items.empty()) {
    ModelArgument list{.kind = ArgumentKind::list, .item_type = c10::AnyType::get()};
    for (const Value& item : value.as<Value::List>("a list argument"))
      list.items.push_back(read_one(items, item));
    return list;
  }
  if (is_union(tag)) return read(value);
  if (tag == "as_tensor" || tag == "as_name") {
    const std::string& name = tag == "as_name" ? value.as<std::string>("a name")
                                               : text_at(value.as<Dict>("a tensor"), "name");
    return {.kind = ArgumentKind::slot, .slot = slot_of(name)};
  }
  if (tag == "as_device") return device(text_at(value.as<Dict>("a device"), "type"));
  return {.constant = constant_of(tag, value)};
}

ModelArgument SlotNames::read(const Value& argument) const {
  const Tagged tagged(argument);
  return read_one(tagged.tag, tagged.value);
}

bool SlotNames::fit(ModelArgument& argument, const c10::TypePtr& type,
                    std::optional<int32_t> list_size) const {
  using enum c10::TypeKind;
  const c10::TypeKind kind = type->kind();
  if (kind == OptionalType) {
    const bool is_none = argument.kind == ArgumentKind::constant && argument.constant.isNone();
    return is_none || fit(argument, type->containedType(0), list_size);
  }
  if (kind == ListType) {
    if (argument.kind != ArgumentKind::list) {
      if (!list_size) return false;
      argument = {.kind = ArgumentKind::list, .items = std::vector(*list_size, argument)};
    }
    const c10::TypePtr item_type = type->containedType(0);
    argument.item_type = item_type->kind() == SymIntType ? c10::IntType::get() : item_type;
    return std::ranges::all_of(argument.items,
                               [&](ModelArgument& item) { return fit(item, item_type); });
  }
  if (argument.kind == ArgumentKind::constant) return fit_constant(argument.constant, kind);
  if (argument.kind != ArgumentKind::slot)
    return argument.kind == ArgumentKind::device && kind == DeviceObjType;
  if (holds_tensor_[argument.slot]) return kind == TensorType;
  if (kind == TensorType) argument.cast = ModelArgument::Cast::tensor;
  if (kind == FloatType) argument.cast = ModelArgument::Cast::real;
  return kind == TensorType || kind == FloatType || kind == NumberType || kind == IntType ||
         kind == SymIntType || kind == BoolType || kind == SymBoolType;
}

}  // namespace firesteel::detail::pt2
