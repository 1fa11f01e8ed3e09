#pragma once

#include "firesteel/formats/onnx/builder/rule_table.h"

namespace firesteel::detail::onnx {

void add_view_rules(RuleTable& rules);
void add_part_rules(RuleTable& rules);
void add_diagonal_rules(RuleTable& rules);
void add_factory_rules(RuleTable& rules);
void add_random_rules(RuleTable& rules);

inline void add_shape_rules(RuleTable& rules) {
  add_view_rules(rules);
  add_part_rules(rules);
  add_diagonal_rules(rules);
  add_factory_rules(rules);
  add_random_rules(rules);
}

/// The shape that a factory is asked for: its `size`, or else that of its tensor.
Wire shape_to_make(const OpCall& call);

}  // namespace firesteel::detail::onnx
