#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "firesteel/checkpoint/modules/module_state.h"

namespace firesteel {

struct AdapterOptions {
  /// Which of `adapter_names` to save. It is needed only if there are several.
  std::string name;
  /// The base model's name on the hub, or its folder, for `base_model_name_or_path`. An export does
  /// not hold it, and `PeftModel.from_pretrained(base, folder)` does not need it.
  std::string base_model;
  /// The submodule that is the PeftModel, or else the model that PEFT was given. All else is left
  /// out. By default it is looked for.
  std::optional<std::string> under;
};

/// The names of the PEFT adapters that take part in a model of `load_exported`, such as "default".
/// It is empty for a model with none, and for any other module.
FIRESTEEL_API std::vector<std::string> adapter_names(const ModuleRef& model);

/// Throws what `save_adapter` would for this model, and writes nothing. Call it before training.
FIRESTEEL_API void check_adapter(const ModuleRef& model, const AdapterOptions& options = {});

/// Writes the LoRA adapter of a model that was exported with PEFT as `adapter_model.safetensors`
/// and `adapter_config.json`, for `PeftModel.from_pretrained(base, folder)`. It makes the folder.
/// The settings are read from the model's graph. It throws if one cannot be known, or if a
/// parameter trains that an adapter cannot hold. In a job of several processes, only the main one
/// writes.
FIRESTEEL_API void save_adapter(const std::filesystem::path& folder, const ModuleRef& model,
                                const AdapterOptions& options = {});

/// Copies the weights of an adapter's folder, which `save_adapter` or PEFT wrote, into a model that
/// was exported with the same LoRA. It throws, and changes nothing, if the two differ in their
/// layers, ranks or alphas.
FIRESTEEL_API void load_adapter(const std::filesystem::path& folder, const ModuleRef& model,
                                const AdapterOptions& options = {});

}  // namespace firesteel
