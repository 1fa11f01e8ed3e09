#include "firesteel/exported/peft/base_model.h"

#include <algorithm>

#include "firesteel/core/refusal.h"
#include "firesteel/exported/peft/lora_layers.h"

namespace firesteel::detail {
namespace {

using LayerTypes = std::map<std::string, std::string>;

// Outermost first, each with its dot.
std::vector<std::string> prefixes_of(const std::string& name) {
  std::vector<std::string> prefixes{""};
  for (size_t dot = 0; (dot = name.find('.', dot + 1)) != std::string::npos;)
    prefixes.push_back(name.substr(0, dot + 1));
  return prefixes;
}

std::string type_at(const LayerTypes& types, const std::string& prefix) {
  const auto found = types.find(prefix.substr(0, prefix.empty() ? 0 : prefix.size() - 1));
  return found == types.end() ? "" : found->second;
}

// A PeftModel has a LoraModel as `base_model`, which has the base as `model`.
std::optional<BaseModel> in_wrapper_of_peft(const LayerTypes& types, const std::string& weight) {
  constexpr std::string_view kPeftModels = "peft.peft_model.";
  for (const std::string& prefix : prefixes_of(weight)) {
    const std::string type = type_at(types, prefix);
    if (weight.starts_with(prefix + "base_model.model.") && !type.starts_with("transformers.")) {
      return BaseModel{prefix + "base_model.model.",
                       type.starts_with(kPeftModels) ? type.substr(kPeftModels.size()) : "", true};
    }
    if (type == "peft.tuners.lora.model.LoraModel") return BaseModel{prefix + "model.", "", true};
  }
  return std::nullopt;
}

// The model itself, unless it only wraps one of Transformers' and has no weight of its own.
BaseModel bare_model(const graph::ModelGraph& graph, const LayerTypes& types,
                     const std::string& weight) {
  for (const std::string& prefix : prefixes_of(weight)) {
    if (!type_at(types, prefix).starts_with("transformers.models.")) continue;
    const auto is_inside = [&](const graph::ModelWeight& one) {
      return one.role == graph::ModelWeight::Role::constant || one.name.starts_with(prefix);
    };
    if (std::ranges::all_of(graph.weights, is_inside)) return {prefix};
    break;
  }
  return {};
}

}  // namespace

BaseModel find_base_model(const graph::ModelGraph& graph,
                          const std::vector<std::string>& lora_weights,
                          const std::optional<std::string>& under) {
  const LayerTypes types = layer_types(graph);
  const std::string given = under.value_or("").empty() ? "" : *under + '.';
  std::optional<BaseModel> base;
  for (const std::string& weight : lora_weights) {
    if (!weight.starts_with(given)) continue;
    std::optional<BaseModel> own = in_wrapper_of_peft(types, weight);
    if (!own) own = under ? BaseModel{given, "", true} : base.value_or(BaseModel{});
    if (!base && !own->is_marked) own = bare_model(graph, types, weight);
    if (base && (base->prefix != own->prefix || !weight.starts_with(base->prefix))) {
      refuse("the model has LoRA both under ", in_quotes(base->prefix), " and at ",
             in_quotes(weight), "; name one model as .under");
    }
    base = own;
  }
  if (!base) refuse("the adapter has no layer under ", in_quotes(under.value_or("")));
  return *base;
}

}  // namespace firesteel::detail
