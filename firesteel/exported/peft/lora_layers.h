#pragma once

// Finds PEFT's LoRA layers in an exported model, by the names of their weights.

#include <ATen/core/Tensor.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "firesteel/core/value.h"
#include "firesteel/graph/model/model_graph.h"

namespace firesteel::detail {

/// A name such as "encoder.query.lora_A.default.weight", taken apart.
struct AdapterWeightName {
  std::string layer;    ///< "encoder.query"
  std::string part;     ///< "lora_A", another part of LoRA or DoRA, or "modules_to_save"
  std::string adapter;  ///< "default"
  std::string rest;     ///< "weight", or empty

  /// Empty for a weight of the base model.
  static std::optional<AdapterWeightName> of(const std::string& name);
  bool is_second_factor() const {
    return (part == "lora_B" && rest == "weight") || part == "lora_embedding_B";
  }
};

/// One adapter's part of one layer.
struct LoraLayer {
  std::string name;
  int64_t rank = 0;
  double scaling = 0;
  double dropout = 0;
  bool has_bias = false;
  bool is_dora = false;
  bool is_transposed = false;  ///< Its base is Transformers' Conv1D.
};

/// The layers under `prefix` that `adapter` changes. `tensors` are the model's, by name. Refuses a
/// layer that is not plain LoRA or DoRA.
std::vector<LoraLayer> lora_layers(const graph::ModelGraph& graph, const Dict& tensors,
                                   const std::string& adapter, const std::string& prefix);

/// Each layer's class in Python, where the graph has it, by the layer's name.
std::map<std::string, std::string> layer_types(const graph::ModelGraph& graph);

}  // namespace firesteel::detail
