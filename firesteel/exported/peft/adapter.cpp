#include "firesteel/exported/peft/adapter.h"

#include <ATen/ATen.h>

#include <algorithm>

#include "firesteel/checkpoint/file/frozen_references.h"
#include "firesteel/checkpoint/modules/module_parts.h"
#include "firesteel/checkpoint/modules/tensor_load.h"
#include "firesteel/checkpoint/modules/weights.h"
#include "firesteel/core/refusal.h"
#include "firesteel/core/step_boundary.h"
#include "firesteel/core/tensors/host_tensor.h"
#include "firesteel/devices/backend.h"
#include "firesteel/distributed/process_role.h"
#include "firesteel/exported/adapter_origin.h"
#include "firesteel/exported/exported_module.h"
#include "firesteel/exported/peft/adapter_config.h"
#include "firesteel/exported/peft/lora_scaling.h"
#include "firesteel/formats/json_file.h"
#include "firesteel/io/durable_file.h"
#include "firesteel/io/json.h"

namespace firesteel {
namespace detail {
namespace {

const ExportedModuleImpl* exported_in(const ModuleRef& model) {
  return dynamic_cast<const ExportedModuleImpl*>(model.module());
}

void refuse_other_methods(const graph::ModelGraph& graph) {
  for (const graph::ModelLayer& layer : graph.layers) {
    if (layer.type.starts_with("peft.tuners.") && !layer.type.starts_with("peft.tuners.lora.")) {
      refuse("expected LoRA, got ", in_quotes(layer.type), " at ", in_quotes(layer.name),
             ", whose settings an export does not hold");
    }
  }
}

std::string chosen_adapter(const std::vector<std::string>& names, const std::string& wanted) {
  if (names.empty()) refuse("the model has no LoRA of PEFT's that is neither merged nor disabled");
  if (wanted.empty() && names.size() == 1) return names[0];
  if (std::ranges::count(names, wanted) == 0) {
    refuse("expected a .name among the model's active adapters, ", quoted_list(names), ", got ",
           in_quotes(wanted));
  }
  return wanted;
}

// Sorts a model's tensors into those of the adapter's file, by the names that they have there.
class AdapterContents {
 public:
  AdapterContents(const ModuleRef& model, const AdapterOptions& options) {
    const ExportedModuleImpl* exported = exported_in(model);
    if (exported == nullptr) refuse("expected a model of load_exported, got another module");
    const graph::ModelGraph& graph = exported->graph();
    refuse_other_methods(graph);
    adapter_ = chosen_adapter(adapter_names(model), options.name);
    origin_ = exported->adapter_origin();
    if (!origin_->rewritten.empty()) {
      refuse(
          in_quotes(origin_->rewritten), " was taken out of the base model's weight, as by the ",
          "init_lora_weights pissa, olora and corda, so the adapter would not fit the base model");
    }
    std::vector<std::string> factors = second_factors_in_use(graph);
    std::erase_if(factors, [&](const auto& name) {
      return AdapterWeightName::of(name)->adapter != adapter_;
    });
    settings_.base = find_base_model(graph, factors, options.under);
    settings_.base_name = options.base_model;
    const Dict all = tensors_to_load(model, {});
    settings_.layers = lora_layers(graph, all, adapter_, settings_.base.prefix);
    if (settings_.layers.empty()) refuse("the graph holds no scaling of ", in_quotes(factors[0]));
    for (const LoraLayer& layer : settings_.layers) layers_.insert(layer.name);
    for (const auto& [name, tensor] : all)
      add(name, tensor.as<at::Tensor>(), options.under.has_value());
    settings_.bias = bias_setting();
    config = adapter_config(graph, settings_);
  }

  // Copies the tensors of an adapter's file into the model's.
  void load(const Dict& stored, const Dict& stored_config, const ModuleRef& model) const {
    Dict targets = tensors;
    // A file may hold any tensor of the base, beside those that it must.
    for (const auto& [name, tensor] : tensors_to_load(model, {})) {
      if (name.starts_with(settings_.base.prefix) && stored.contains(name_in_file(name))) {
        targets[name_in_file(name)] = tensor;
      }
    }
    const TensorLoad copies(targets, stored, TensorLoad::Types::convertible);
    if (!copies.report().ok()) refuse("the adapter does not fit the model: ", copies.report());
    check_adapter_config(stored_config, settings_);
    copies.apply();
  }

  Dict tensors;
  Dict config;

 private:
  void add(const std::string& name, const at::Tensor& tensor, bool may_leave_out) {
    if (!name.starts_with(settings_.base.prefix)) {
      if (may_leave_out || !is_not_the_base(name, tensor)) return;
      refuse(in_quotes(name), " trains or has changed, and lies outside the model that PEFT was ",
             "given; to leave it out, name that model as .under");
    }
    if (const auto own = AdapterWeightName::of(name)) {
      if (own->adapter != adapter_) return;
      if (own->part == "modules_to_save") {
        settings_.modules_to_save.insert(own->layer);
        return store(own->layer + '.' + own->rest, tensor);
      }
      if (!layers_.contains(own->layer)) return;
      const bool is_bare = own->rest.empty() || own->part == "lora_magnitude_vector";
      return store(concat(own->layer, '.', own->part, is_bare ? "" : '.' + own->rest), tensor);
    }
    if (name.find(".original_module.") != std::string::npos) return;
    if (name.ends_with(".bias")) biases_[name] = trains(name, tensor);
    // PEFT loads any tensor of the base that the file has. A tied one needs only one name.
    if (!seen_in_base_.insert(tensor.unsafeGetTensorImpl()).second) return;
    if (is_not_the_base(name, tensor)) store(name, tensor);
  }

  std::string name_in_file(const std::string& name) const {
    return "base_model.model." + name.substr(settings_.base.prefix.size());
  }

  void store(const std::string& name, const at::Tensor& tensor) {
    tensors[name_in_file(name)] = tensor;
  }

  bool trains(const std::string& name, const at::Tensor& tensor) const {
    const auto first = origin_->weights.find(name);
    return tensor.requires_grad() || first == origin_->weights.end() || first->second.trains;
  }

  // A thawed layer and a norm's statistics, say, which the base model in Python knows nothing of.
  bool is_not_the_base(const std::string& name, const at::Tensor& tensor) const {
    if (trains(name, tensor)) return true;
    if (!backend_of(tensor.device()).holds_values()) return false;
    const AdapterOrigin::Weight& first = origin_->weights.at(name);
    if (tensor.scalar_type() == first.type) return content_key(tensor) != first.content;
    return name.ends_with(".running_mean") || name.ends_with(".running_var");
  }

  // It only tells PEFT which biases to train further.
  std::string bias_setting() const {
    bool any = false;
    bool all = true;
    bool just_of_layers = true;
    for (const auto& [name, is_trained] : biases_) {
      any |= is_trained;
      all &= is_trained;
      just_of_layers &= is_trained == layers_.contains(name.substr(0, name.rfind(".base_layer.")));
    }
    return !any ? "none" : just_of_layers ? "lora_only" : all ? "all" : "none";
  }

  std::string adapter_;
  const AdapterOrigin* origin_;
  AdapterSettings settings_;
  std::set<std::string> layers_;
  std::set<const void*> seen_in_base_;
  std::map<std::string, bool> biases_;
};

AdapterContents adapter_contents(std::string_view where, const ModuleRef& model,
                                 const AdapterOptions& options) {
  try {
    return {model, options};
  } catch (const Error& error) {
    fail(where, error.what(),
         ". fs::save_safetensors(path, fs::state_dict(model)) saves any model whole");
  }
}

}  // namespace
}  // namespace detail

std::vector<std::string> adapter_names(const ModuleRef& model) {
  const ExportedModuleImpl* exported = detail::exported_in(model);
  if (exported == nullptr || exported->adapter_origin() == nullptr) return {};
  std::set<std::string> names;
  for (const std::string& weight : detail::second_factors_in_use(exported->graph()))
    names.insert(detail::AdapterWeightName::of(weight)->adapter);
  return {names.begin(), names.end()};
}

void check_adapter(const ModuleRef& model, const AdapterOptions& options) {
  detail::adapter_contents("check_adapter", model, options);
}

void save_adapter(const std::filesystem::path& folder, const ModuleRef& model,
                  const AdapterOptions& options) {
  if (folder.empty()) detail::fail("save_adapter", "expected a folder, got an empty path");
  // The hosts of a TPU slice must launch the same programs, and the writer's read would launch one.
  if (detail::process_role().has_other_hosts) detail::mark_step_boundary();
  const detail::AdapterContents contents = detail::adapter_contents("save_adapter", model, options);
  const std::string config = detail::write_json(contents.config) + '\n';
  if (!detail::process_role().keeps_records) return;
  Dict copies;  // PEFT wants each name of a tied tensor.
  for (const auto& [name, tensor] : contents.tensors)
    copies[name] = detail::host_copy(tensor.as<at::Tensor>());
  detail::create_folder_durably(folder);
  save_safetensors(folder / "adapter_model.safetensors", copies);
  detail::write_file_atomically(folder / "adapter_config.json", config);
}

void load_adapter(const std::filesystem::path& folder, const ModuleRef& model,
                  const AdapterOptions& options) {
  const Dict config = load_json(folder / "adapter_config.json");
  const Dict stored = load_weights(folder / "adapter_model.safetensors");
  try {
    detail::AdapterContents(model, options).load(stored, config, model);
  } catch (const Error& error) {
    detail::fail("load_adapter", error.what());
  }
}

}  // namespace firesteel
