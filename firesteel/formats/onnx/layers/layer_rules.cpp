#include "firesteel/formats/onnx/layers/layer_rules.h"

namespace firesteel::detail::onnx {

void add_layer_rules(RuleTable& /*rules*/) {}

}  // namespace firesteel::detail::onnx
