#include "firesteel/formats/pt2/pt2_types.h"

#include "firesteel/core/refusal.h"
#include "firesteel/formats/pt2/pt2_json.h"

namespace firesteel::detail::pt2 {
namespace {

bool has_hint(const Dict& fields) {
  return fields.contains("hint") && !fields.at("hint").is_null();
}

}  // namespace

graph::SlotSize TypeReader::size_in(const Value& json) {
  const Tagged size(json);
  if (size.tag == "as_int") return {size.value.as<int64_t>("a size")};
  const Dict& fields = size.value.as<Dict>("a size");
  const bool has_example = has_hint(fields);
  const auto [entry, is_new] =
      by_expression_.try_emplace(text_at(fields, "expr_str"), symbols_.size());
  if (is_new)
    symbols_.push_back({.range = {}, .expression = entry->first, .follows_values = !has_example});
  return {has_example ? Tagged(fields.at("hint")).value.as<int64_t>("an example's size") : 0,
          entry->second};
}

graph::SlotType TypeReader::tensor_type(const Dict& meta) {
  graph::SlotType type{.kind = graph::SlotType::Kind::tensor,
                       .dtype = dtype_of(meta.at("dtype")),
                       .requires_grad = meta.get<bool>("requires_grad")};
  for (const Value& size : list_at(meta, "sizes")) type.sizes.push_back(size_in(size));
  return type;
}

std::vector<graph::SlotType> TypeReader::read(const Dict& body, const SlotNames& names) {
  using enum graph::SlotType::Kind;
  std::vector<graph::SlotType> types(names.count());
  for (const auto& [key, kind] : kValueTables) {
    if (!body.contains(key)) continue;
    for (const auto& [name, json] : object_at(body, key)) {
      const std::optional<graph::Slot> slot = names.find(name);
      if (!slot) continue;
      graph::SlotType& type = types[*slot] = {.kind = kind};
      if (kind == tensor) {
        type = tensor_type(json.as<Dict>("a tensor"));
      } else if (kind == integer) {
        type.sizes = {size_in(json)};
      } else if (const Tagged number(json); number.tag == "as_expr") {
        // Python cannot always work out an example from the expression, and none is kept here.
        const Dict& fields = number.value.as<Dict>("a number");
        if (!has_hint(fields)) type.expression = text_at(fields, "expr_str");
      }
    }
  }
  return types;
}

}  // namespace firesteel::detail::pt2
