#include "firesteel/formats/onnx/layers/layer_rules.h"

#include "firesteel/formats/onnx/layers/layer_parts.h"

namespace firesteel::detail::onnx {

void add_layer_rules(RuleTable& rules) {
  add_activation_rules(rules);
  add_attention_rules(rules);
  add_convolution_rules(rules);
  add_ctc_rule(rules);
  add_dropout_rules(rules);
  add_embedding_rules(rules);
  add_linear_rules(rules);
  add_loss_rules(rules);
  add_normalization_rules(rules);
  add_pixel_rules(rules);
  add_pooling_rules(rules);
  add_recurrent_rules(rules);
  add_resizing_rules(rules);
}

}  // namespace firesteel::detail::onnx
