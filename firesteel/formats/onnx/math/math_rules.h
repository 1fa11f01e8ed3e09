#pragma once

#include "firesteel/formats/onnx/builder/rule_table.h"

namespace firesteel::detail::onnx {

void add_math_rules(RuleTable& rules);

}  // namespace firesteel::detail::onnx
