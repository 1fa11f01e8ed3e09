#include "firesteel/formats/onnx/math/math_rules.h"

#include "firesteel/formats/onnx/math/families.h"

namespace firesteel::detail::onnx {

void add_math_rules(RuleTable& rules) {
  math::add_unary_rules(rules);
  math::add_binary_rules(rules);
  math::add_logic_rules(rules);
  math::add_reduction_rules(rules);
  math::add_product_rules(rules);
  math::add_solving_rules(rules);
  math::add_sorting_rules(rules);
  math::add_indexing_rules(rules);
  math::add_gradient_rules(rules);
}

}  // namespace firesteel::detail::onnx
