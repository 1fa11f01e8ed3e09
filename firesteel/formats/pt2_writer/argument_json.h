#pragma once

#include "firesteel/graph/model/model_graph.h"

namespace firesteel::detail::pt2 {

/// The slots of one body, as arguments in a program's JSON.
class ArgumentWriter {
 public:
  explicit ArgumentWriter(const graph::ModelBody& body) : body_(body), names_(body.slot_count) {}

  /// A slot with no name is None.
  void name(graph::Slot slot, std::string name) { names_[slot] = std::move(name); }
  const std::string& name_of(graph::Slot slot) const { return names_[slot]; }

  Dict json_of(graph::Slot slot) const;
  /// `type` is what a schema wants, since a dtype or a layout is only an int here.
  Dict json_of(const graph::ModelArgument& argument,
               c10::TypeKind type = c10::TypeKind::AnyType) const;
  /// The arguments of a call, less the defaults that Python can leave out.
  Value::List inputs_of(const graph::ModelNode& call) const;

 private:
  Dict list_json(const std::vector<graph::ModelArgument>& items) const;
  Dict input_json(const graph::ModelNode& call, size_t index) const;

  const graph::ModelBody& body_;
  std::vector<std::string> names_;
};

Dict constant_json(const c10::IValue& constant, c10::TypeKind type = c10::TypeKind::AnyType);

/// An item of a node's "inputs".
Dict named_input(std::string_view name, Dict argument, bool is_keyword = false);

}  // namespace firesteel::detail::pt2
