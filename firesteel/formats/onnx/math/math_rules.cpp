#include "firesteel/formats/onnx/math/math_rules.h"

namespace firesteel::detail::onnx {

void add_math_rules(RuleTable& /*rules*/) {}

}  // namespace firesteel::detail::onnx
