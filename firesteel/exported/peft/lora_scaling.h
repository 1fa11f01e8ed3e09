#pragma once

// Reads from the graph the settings of LoRA that its weights do not hold.

#include <map>
#include <string>
#include <vector>

#include "firesteel/core/value.h"
#include "firesteel/graph/model/model_graph.h"

namespace firesteel::detail {

struct LoraUse {
  double scaling = 0;  ///< What the product of the two factors is multiplied by.
  double dropout = 0;
};

/// By the TensorImpl of a layer's second factor, which a layer with two names has only once.
using LoraUses = std::map<const void*, LoraUse>;

/// For each layer under `prefix` in which the graph runs `adapter`. Refuses a layer that computes
/// anything but LoRA or DoRA.
LoraUses read_lora_uses(const graph::ModelGraph& graph, const Dict& tensors,
                        const std::string& adapter, const std::string& prefix);

/// The names of the second factors that the graph reads.
std::vector<std::string> second_factors_in_use(const graph::ModelGraph& graph);

}  // namespace firesteel::detail
