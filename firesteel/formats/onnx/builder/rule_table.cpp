#include "firesteel/formats/onnx/builder/rule_table.h"

#include <ATen/core/operator_name.h>

#include <sstream>

namespace firesteel::detail::onnx {

void RuleTable::add(std::string_view names, Wire (*rule)(const OpCall&)) {
  add_closure(names, rule);
}

void RuleTable::add(std::string_view names, Wires (*rule)(const OpCall&)) { insert(names, rule); }

void RuleTable::add_closure(std::string_view names,
                            const std::function<Wire(const OpCall&)>& rule) {
  insert(names, [rule](const OpCall& call) { return Wires{rule(call)}; });
}

void RuleTable::insert(std::string_view names, const OnnxRule& rule) {
  std::istringstream words{std::string(names)};
  for (std::string name; words >> name;) {
    if (!rules_.emplace("aten::" + name, rule).second) refuse(name, " has two rules for ONNX");
  }
}

const OnnxRule* RuleTable::find(const c10::OperatorName& name) const {
  auto found =
      rules_.find(name.name + '.' + (name.overload_name.empty() ? "default" : name.overload_name));
  if (found == rules_.end()) found = rules_.find(name.name);
  return found == rules_.end() ? nullptr : &found->second;
}

}  // namespace firesteel::detail::onnx
