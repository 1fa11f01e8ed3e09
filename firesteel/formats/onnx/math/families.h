#pragma once

// Each file of rules adds its own.

#include "firesteel/formats/onnx/builder/rule_table.h"

namespace firesteel::detail::onnx::math {

void add_unary_rules(RuleTable& rules);
void add_binary_rules(RuleTable& rules);
void add_logic_rules(RuleTable& rules);
void add_reduction_rules(RuleTable& rules);
void add_product_rules(RuleTable& rules);
void add_solving_rules(RuleTable& rules);
void add_sorting_rules(RuleTable& rules);
void add_indexing_rules(RuleTable& rules);
void add_gradient_rules(RuleTable& rules);

}  // namespace firesteel::detail::onnx::math
