#pragma once

#include <set>
#include <string>
#include <vector>

#include "firesteel/exported/peft/base_model.h"
#include "firesteel/exported/peft/lora_layers.h"

namespace firesteel::detail {

/// What `adapter_config.json` says. All names are the exported model's.
struct AdapterSettings {
  BaseModel base;
  std::string base_name;
  std::vector<LoraLayer> layers;
  std::set<std::string> modules_to_save;
  std::string bias = "none";
};

/// The fields of PEFT's `LoraConfig`.
Dict adapter_config(const graph::ModelGraph& graph, const AdapterSettings& settings);

/// Refuses a `LoraConfig` under which the same weights compute something else than with `settings`.
void check_adapter_config(const Dict& config, const AdapterSettings& settings);

}  // namespace firesteel::detail
