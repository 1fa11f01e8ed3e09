#include "firesteel/formats/pt2_writer/example_file.h"

#include <c10/util/strides.h>

#include <set>

#include "firesteel/core/refusal.h"
#include "firesteel/core/tensors/host_tensor.h"
#include "firesteel/formats/pt2/pt2_json.h"
#include "firesteel/formats/torch/pickle_opcodes.h"
#include "firesteel/formats/zip_writer.h"
#include "firesteel/io/json.h"

namespace firesteel::detail::pt2 {
namespace {

std::string pickled(Opcode opcode) { return {static_cast<char>(opcode)}; }

template <class Number>
std::string raw_bytes(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof(number)};
}

std::string pickled_constant(const c10::IValue& value) {
  if (value.isBool()) return pickled(value.toBool() ? Opcode::newtrue : Opcode::newfalse);
  if (value.isInt()) return pickled(Opcode::long1) + '\x08' + raw_bytes(value.toInt());
  if (value.isDouble()) {
    const std::string bytes = raw_bytes(value.toDouble());
    return pickled(Opcode::binfloat).append(bytes.rbegin(), bytes.rend());
  }
  if (!value.isString()) return pickled(Opcode::none);
  const std::string& text = value.toStringRef();
  return pickled(Opcode::binunicode) + raw_bytes(static_cast<uint32_t>(text.size())) + text;
}

std::string pickled_global(std::string_view module, std::string_view name) {
  return concat(pickled(Opcode::global), module, "\n", name, "\n");
}

std::string pickled_tuple(const std::string& items) {
  return pickled(Opcode::mark) + items + pickled(Opcode::tuple);
}

std::string pickled_ints(at::IntArrayRef numbers) {
  std::string items;
  for (const int64_t number : numbers) items += pickled_constant(number);
  return pickled_tuple(items);
}

std::string pickled_ordered_dict() {
  return pickled_global("collections", "OrderedDict") + pickled_tuple("") + pickled(Opcode::reduce);
}

class ExamplePickler {
 public:
  ExamplePickler(const graph::ModelGraph& graph, const CallForm& form, const SizeWriter& sizes)
      : graph_(graph), form_(form), sizes_(sizes) {}

  std::string tree(const Dict& spec) {
    if (spec.at("type").is_null()) return leaf(*form_.inputs.at(next_leaf_++).port);
    const std::string& type = text_at(spec, "type");
    const bool is_dict = type == "builtins.dict" || type == "collections.OrderedDict";
    const Value keys = is_dict ? parse_json(text_at(spec, "context")) : Value();
    std::string items;
    size_t index = 0;
    for (const Value& child : list_at(spec, "children_spec")) {
      if (is_dict) {
        const Value& key = keys.as<Value::List>().at(index++);
        items += key.kind() == Value::Kind::string ? pickled_constant(key.as<std::string>())
                                                   : pickled_constant(key.as<int64_t>("a key"));
      }
      items += tree(child.as<Dict>());
    }
    if (type == "builtins.list")
      return pickled(Opcode::empty_list) + pickled(Opcode::mark) + items + pickled(Opcode::appends);
    if (!is_dict) return pickled_tuple(items);
    return (type == "builtins.dict" ? pickled(Opcode::empty_dict) : pickled_ordered_dict()) +
           pickled(Opcode::mark) + items + pickled(Opcode::setitems);
  }

  std::vector<int64_t> storage_bytes;

 private:
  std::string leaf(const graph::ModelPort& port) {
    if (port.value.kind != graph::ModelArgument::Kind::slot)
      return pickled_constant(port.value.constant);
    const graph::SlotType& type = graph_.body.types[port.value.slot];
    std::vector<int64_t> shape;
    shape.reserve(type.sizes.size());
    for (const graph::SlotSize& size : type.sizes) shape.push_back(sizes_.example_of(size));
    if (type.kind != graph::SlotType::Kind::tensor) return pickled_constant(shape.at(0));

    // Merged inputs are one object, by which `find_merged_inputs` knows them.
    size_t input = &port - graph_.inputs.data();
    for (const auto& [lost, kept] : graph_.merged_inputs) input = input == lost ? kept : input;
    const std::string memo = raw_bytes(static_cast<uint32_t>(input));
    if (!pickled_inputs_.insert(input).second) return pickled(Opcode::long_binget) + memo;
    return tensor(shape, type.dtype, port.name) + pickled(Opcode::long_binput) + memo;
  }

  std::string tensor(at::IntArrayRef shape, c10::ScalarType dtype, std::string_view name) {
    const std::string key = std::to_string(storage_bytes.size());
    storage_bytes.push_back(checked_element_count(shape, name) *
                            static_cast<int64_t>(c10::elementSize(dtype)));
    const std::string storage = pickled_tuple(
        pickled_constant("storage") + pickled_global("torch.storage", "UntypedStorage") +
        pickled_constant(key) + pickled_constant("cpu") + pickled_constant(storage_bytes.back()));
    return pickled_global("torch._utils", "_rebuild_tensor_v3") +
           pickled_tuple(storage + pickled(Opcode::binpersid) + /*offset=*/pickled_constant(0) +
                         pickled_ints(shape) + pickled_ints(c10::contiguous_strides(shape)) +
                         /*requires_grad=*/pickled_constant(false) +
                         /*hooks=*/pickled_ordered_dict() +
                         pickled_global("torch", c10::getDtypeNames(dtype).first)) +
           pickled(Opcode::reduce);
  }

  const graph::ModelGraph& graph_;
  const CallForm& form_;
  const SizeWriter& sizes_;
  size_t next_leaf_ = 0;
  std::set<size_t> pickled_inputs_;
};

}  // namespace

std::string example_file(const graph::ModelGraph& graph, const CallForm& form,
                         const SizeWriter& sizes) {
  ExamplePickler pickler(graph, form, sizes);
  const Value spec = parse_json(form.in_spec);
  const std::string example = pickler.tree(spec.as<Value::List>()[1].as<Dict>());
  std::string file;
  ZipWriter zip([&](std::string_view bytes) { file += bytes; });
  zip.add("archive/data.pkl", pickled(Opcode::proto) + '\x02' + example + pickled(Opcode::stop));
  zip.add("archive/byteorder", "little");
  zip.add("archive/version", "3\n");
  for (size_t i = 0; i < pickler.storage_bytes.size(); ++i)
    zip.add(concat("archive/data/", i), std::string(pickler.storage_bytes[i], '\0'));
  zip.finish();
  return file;
}

}  // namespace firesteel::detail::pt2
