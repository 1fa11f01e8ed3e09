#pragma once

#include <optional>
#include <string>
#include <vector>

#include "firesteel/graph/model/model_graph.h"

namespace firesteel::detail {

/// Where, in an exported model, the model lies that PEFT was given.
struct BaseModel {
  std::string prefix;      ///< Of its weights' names. It ends in a dot, unless it is empty.
  std::string peft_class;  ///< As "PeftModelForCausalLM", or empty if the export has none.
  bool is_marked = false;  ///< Whether PEFT's own wrapper or the user says where it is.
};

/// `lora_weights` are the names of some weights of each LoRA layer, and `under` is the option.
BaseModel find_base_model(const graph::ModelGraph& graph,
                          const std::vector<std::string>& lora_weights,
                          const std::optional<std::string>& under);

}  // namespace firesteel::detail
