#pragma once

#include <map>

#include "firesteel/formats/pt2_writer/argument_json.h"
#include "firesteel/formats/pt2_writer/module_stack.h"
#include "firesteel/formats/pt2_writer/python_names.h"
#include "firesteel/formats/pt2_writer/size_json.h"

namespace firesteel::detail::pt2 {

/// Writes one body. Call `define` for each input, then `write_nodes`, and then `finish`.
class BodyWriter {
 public:
  BodyWriter(const graph::ModelGraph& graph, const graph::ModelBody& body, PythonNames& names,
             SizeWriter& sizes, ModuleStack stack)
      : graph_(graph), body_(body), names_(names), sizes_(sizes), stack_(std::move(stack)) {}

  /// Names the slot, notes its type, and returns it as an argument.
  Dict define(graph::Slot slot, const std::string& name);
  void write_nodes();
  Dict finish(Value::List inputs, Value::List outputs, bool returns_tensor = false) &&;

  const ArgumentWriter& arguments() const { return arguments_; }

 private:
  void write_call(const graph::ModelNode& node, Dict& json);
  void write_scalar(const graph::ModelNode& node, Dict& json);
  void write_region(const graph::ModelNode& node, Dict& json);
  Dict nested_json(const graph::ModelBody& body, bool returns_tensor);
  Value::List define_all(std::span<const graph::Slot> slots, std::string_view stem);

  const graph::ModelGraph& graph_;
  const graph::ModelBody& body_;
  PythonNames& names_;
  SizeWriter& sizes_;
  ModuleStack stack_;
  ArgumentWriter arguments_{body_};
  Value::List nodes_;
  std::map<graph::SlotType::Kind, Dict> values_;
};

}  // namespace firesteel::detail::pt2
