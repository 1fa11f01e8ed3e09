#include "firesteel/exported/peft/lora_layers.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <array>
#include <set>

#include "firesteel/core/refusal.h"
#include "firesteel/exported/peft/lora_scaling.h"

namespace firesteel::detail {
namespace {

constexpr std::string_view kLoraClasses = "peft.tuners.lora.layer.";

using LoraParts = std::map<std::string, at::Tensor>;  // As "lora_B.bias".

std::map<std::string, LoraParts> parts_by_layer(const Dict& tensors, const std::string& adapter,
                                                const std::string& prefix) {
  std::map<std::string, LoraParts> layers;
  for (const auto& [name, tensor] : tensors) {
    const auto own = AdapterWeightName::of(name);
    if (own && name.starts_with(prefix) && own->adapter == adapter &&
        own->part != "modules_to_save")
      layers[own->layer][own->part + '.' + own->rest] = tensor.as<at::Tensor>();
  }
  for (const auto& [name, tensor] : tensors) {
    if (layers.contains(name.substr(0, name.rfind(".lora_"))) && !AdapterWeightName::of(name))
      refuse(in_quotes(name),
             " belongs to a variant of LoRA whose settings an export does not hold");
  }
  return layers;
}

void require_plain_class(const std::string& layer, const std::string& type) {
  const auto is_it = [&](const char* name) { return type == concat(kLoraClasses, name); };
  if (type.empty() ||
      std::ranges::any_of(std::array{"Linear", "Embedding", "Conv1d", "Conv2d", "Conv3d"}, is_it))
    return;
  refuse("expected PEFT's LoRA on a linear layer, an embedding or a convolution, got ",
         in_quotes(type), " at ", in_quotes(layer));
}

// `layer_replication` repeats the base's blocks, in an order that the weights do not tell for sure.
void refuse_replication(const std::vector<LoraLayer>& layers, const Dict& tensors) {
  const auto same_as = [&](const LoraLayer& layer, const char* part) -> const void* {
    const Value* tensor = tensors.find(layer.name + part);
    return tensor == nullptr ? nullptr : tensor->as<at::Tensor>().unsafeGetTensorImpl();
  };
  std::map<std::pair<const void*, std::string>, std::string> users;
  for (const LoraLayer& layer : layers) {
    std::string pattern = layer.name;
    std::erase_if(pattern, [](char c) { return c >= '0' && c <= '9'; });
    const void* base = same_as(layer, ".base_layer.weight");
    const auto [first, added] = users.emplace(std::pair(base, pattern), layer.name);
    if (base != nullptr && !added) {
      refuse(in_quotes(first->second), " and ", in_quotes(layer.name),
             " share a base weight, as with layer_replication, which an export does not record");
    }
  }
}

}  // namespace

std::optional<AdapterWeightName> AdapterWeightName::of(const std::string& name) {
  size_t start = std::string::npos;
  for (const char* part : {".lora_A.", ".lora_B.", ".lora_embedding_A.", ".lora_embedding_B.",
                           ".lora_magnitude_vector.", ".modules_to_save."})
    start = std::min(start, name.find(part));
  if (start == std::string::npos) return std::nullopt;
  const size_t second = name.find('.', start + 1);
  const size_t third = std::min(name.find('.', second + 1), name.size());
  return AdapterWeightName{name.substr(0, start), name.substr(start + 1, second - start - 1),
                           name.substr(second + 1, third - second - 1),
                           name.substr(std::min(third + 1, name.size()))};
}

std::map<std::string, std::string> layer_types(const graph::ModelGraph& graph) {
  std::map<std::string, std::string> types;
  for (const graph::ModelLayer& layer : graph.layers) types[layer.name] = layer.type;
  return types;
}

std::vector<LoraLayer> lora_layers(const graph::ModelGraph& graph, const Dict& tensors,
                                   const std::string& adapter, const std::string& prefix) {
  auto types = layer_types(graph);
  const auto parts = parts_by_layer(tensors, adapter, prefix);
  for (const auto& entry : parts) {
    require_plain_class(entry.first, types[entry.first]);
    for (const char* factor : {".lora_A.", ".lora_B."}) {
      const std::string name = concat(entry.first, factor, adapter);
      if (types[name].starts_with("peft."))
        refuse("expected plain LoRA or DoRA, got ", in_quotes(types[name]), " at ",
               in_quotes(name));
    }
  }
  const LoraUses uses = read_lora_uses(graph, tensors, adapter, prefix);
  std::vector<LoraLayer> layers;
  std::vector<LoraLayer> distinct;
  std::set<const void*> seen;
  for (const auto& [name, own] : parts) {
    const bool is_embedding = own.contains("lora_embedding_A.");
    const auto a = own.find(is_embedding ? "lora_embedding_A." : "lora_A.weight");
    const auto b = own.find(is_embedding ? "lora_embedding_B." : "lora_B.weight");
    if (a == own.end() || b == own.end() || a->second.dim() < 2 ||
        a->second.dim() != b->second.dim())
      refuse("expected both of LoRA's factors at ", in_quotes(name));
    const auto use = uses.find(b->second.unsafeGetTensorImpl());
    const bool is_dora = own.contains("lora_magnitude_vector.weight");
    if (use == uses.end()) {
      const auto is_zero = [](const at::Tensor& factor) {
        return !factor.cpu().any().item<bool>();
      };
      if (!own.contains("lora_B.bias") && (is_zero(a->second) || is_zero(b->second))) continue;
      refuse("the exported call does not run the LoRA of ", in_quotes(name),
             ", so its lora_alpha is not known");
    }
    layers.push_back({.name = name,
                      .rank = a->second.size(0),
                      .scaling = use->second.scaling,
                      .dropout = use->second.dropout,
                      .has_bias = own.contains("lora_B.bias"),
                      .is_dora = is_dora,
                      .is_transposed = types[name + ".base_layer"].ends_with("_utils.Conv1D")});
    if (seen.insert(use->first).second) distinct.push_back(layers.back());
  }
  refuse_replication(distinct, tensors);
  return layers;
}

}  // namespace firesteel::detail
