#include "firesteel/exported/peft/adapter_config.h"

#include <algorithm>
#include <cmath>

#include "firesteel/core/refusal.h"
#include "firesteel/formats/tokenizer/base/pattern.h"

namespace firesteel::detail {
namespace {

using LoraLayers = std::vector<LoraLayer>;

std::string as_regex(std::string_view text) {
  std::string pattern;
  for (const char c : text) {
    if (std::string_view(R"(\.^$*+?()[]{}|)").find(c) != std::string_view::npos) pattern += '\\';
    pattern += c;
  }
  return pattern;
}

// Whether PEFT, given the list `targets`, would choose a module that is not `wanted`.
bool takes_more(const std::set<std::string>& targets, const std::set<std::string>& wanted,
                const std::vector<std::string>& modules) {
  return std::ranges::any_of(modules, [&](const std::string& name) {
    for (size_t start = 0; !wanted.contains(name);) {
      if (targets.contains(name.substr(start))) return true;
      start = name.find('.', start) + 1;
      if (start == 0) break;
    }
    return false;
  });
}

// The plainest form that chooses just these layers. With whole names PEFT refuses a wrong base.
Value target_modules(const graph::ModelGraph& graph, const BaseModel& base,
                     const LoraLayers& layers) {
  std::vector<std::string> modules;
  for (const graph::ModelLayer& layer : graph.layers) {
    if (layer.name.starts_with(base.prefix))
      modules.push_back(layer.name.substr(base.prefix.size()));
  }
  std::set<std::string> whole;
  std::set<std::string> last_parts;
  for (const LoraLayer& layer : layers) {
    whole.insert(layer.name.substr(base.prefix.size()));
    last_parts.insert(layer.name.substr(layer.name.rfind('.') + 1));
  }
  // A module with no weight and no call, which an export leaves out, may well have a number too.
  const bool has_numbers = std::ranges::any_of(last_parts, [](const std::string& part) {
    return part.find_first_not_of("0123456789") == std::string::npos;
  });
  if (base.is_marked && !has_numbers && !takes_more(last_parts, whole, modules))
    return std::vector(last_parts.begin(), last_parts.end());
  if (!has_numbers && !takes_more(whole, whole, modules))
    return std::vector(whole.begin(), whole.end());
  std::string pattern;
  for (const std::string& name : whole) pattern += (pattern.empty() ? "" : "|") + as_regex(name);
  return pattern;
}

double divisor_of(const LoraLayer& layer, bool is_rslora) {
  const auto rank = static_cast<double>(layer.rank);
  return is_rslora ? std::sqrt(rank) : rank;
}

double alpha_of(const LoraLayer& layer, bool is_rslora) {
  const double divisor = divisor_of(layer, is_rslora);
  const double whole = std::round(layer.scaling * divisor);
  return whole / divisor == layer.scaling ? whole : layer.scaling * divisor;
}

bool is_whole_number(double number) {
  return number == std::round(number) && std::abs(number) < 1e15;
}

// Both forms give the same scaling, and the graph has only that. Plain LoRA is preferred.
bool uses_rslora(const LoraLayers& layers) {
  const auto has_whole_alphas = [&](bool is_rslora) {
    return std::ranges::all_of(layers, [&](const LoraLayer& layer) {
      return is_whole_number(alpha_of(layer, is_rslora));
    });
  };
  return !has_whole_alphas(false) && has_whole_alphas(true);
}

// Sets `key` to the most common value, and `pattern_key` to the others.
template <class Read>
void add_setting(Dict& config, const char* key, const char* pattern_key,
                 const AdapterSettings& settings, const Read& read) {
  const auto plain = [](double number) {
    return is_whole_number(number) ? Value(static_cast<int64_t>(number)) : Value(number);
  };
  std::map<double, int> counts;
  for (const LoraLayer& layer : settings.layers) ++counts[read(layer)];
  const double usual =
      std::ranges::max_element(counts, {}, [](auto& count) { return count.second; })->first;
  Dict others;
  for (const LoraLayer& layer : settings.layers) {
    if (read(layer) != usual)
      others['^' + as_regex(layer.name.substr(settings.base.prefix.size()))] = plain(read(layer));
  }
  config[key] = plain(usual);
  config[pattern_key] = std::move(others);
}

bool of_all_layers(const LoraLayers& layers, bool LoraLayer::* setting, const char* name) {
  for (const LoraLayer& layer : layers) {
    if (layer.*setting != layers[0].*setting) {
      refuse(in_quotes(layers[0].name), " and ", in_quotes(layer.name), " differ in ", name,
             ", of which an adapter has one value");
    }
  }
  return layers[0].*setting;
}

Value task_type_of(const std::string& peft_class) {
  static const std::map<std::string, const char*> tasks{
      {"PeftModelForCausalLM", "CAUSAL_LM"},
      {"PeftModelForSeq2SeqLM", "SEQ_2_SEQ_LM"},
      {"PeftModelForSequenceClassification", "SEQ_CLS"},
      {"PeftModelForTokenClassification", "TOKEN_CLS"},
      {"PeftModelForQuestionAnswering", "QUESTION_ANS"},
      {"PeftModelForFeatureExtraction", "FEATURE_EXTRACTION"}};
  return tasks.contains(peft_class) ? Value(tasks.at(peft_class)) : Value();
}

bool is_set(const Dict& config, const char* key) {
  const Value* value = config.find(key);
  return value != nullptr && !value->is_null() &&
         (value->kind() != Value::Kind::boolean || value->as<bool>());
}

// By the names of the layers that a pattern fits. The first that fits counts.
std::map<std::string, double> patterned_alphas(const Dict& config,
                                               const AdapterSettings& settings) {
  std::map<std::string, double> alphas;
  if (!is_set(config, "alpha_pattern")) return alphas;
  for (const auto& entry : config.get<Dict>("alpha_pattern")) {
    const auto find = tokenizer::regex_finder(R"(^(.*\.)?()" + entry.first + ")$");
    for (const LoraLayer& layer : settings.layers) {
      find(std::string_view(layer.name).substr(settings.base.prefix.size()), [&](size_t, size_t) {
        alphas.emplace(layer.name, entry.second.as<double>("an alpha"));
      });
    }
  }
  return alphas;
}

}  // namespace

void check_adapter_config(const Dict& config, const AdapterSettings& settings) {
  if (const auto& method = config.get<std::string>("peft_type"); method != "LORA") {
    refuse("expected the peft_type 'LORA', got ", in_quotes(method));
  }
  for (const char* variant : {"alora_invocation_tokens", "arrow_config", "layer_replication"}) {
    if (is_set(config, variant)) refuse("it has ", variant, ", and the model has not");
  }
  const Value* start = config.find("init_lora_weights");
  if (start != nullptr && start->kind() == Value::Kind::string) {
    for (const char* method : {"pissa", "olora", "corda", "loftq", "lora_ga"}) {
      if (!start->as<std::string>().starts_with(method)) continue;
      refuse("it was started by ", method, ", which changes the base model's weights");
    }
  }
  const std::map<std::string, double> alphas = patterned_alphas(config, settings);
  for (const LoraLayer& layer : settings.layers) {
    const auto own = alphas.find(layer.name);
    const double alpha = own != alphas.end() ? own->second : config.get<double>("lora_alpha");
    const double scaling = alpha / std::pow(layer.rank, is_set(config, "use_rslora") ? 0.5 : 1);
    if (std::abs(scaling - layer.scaling) <= 1e-6 * std::abs(layer.scaling)) continue;
    refuse("its lora_alpha scales ", in_quotes(layer.name), " by ", scaling,
           ", and the model's by ", layer.scaling);
  }
}

Dict adapter_config(const graph::ModelGraph& graph, const AdapterSettings& settings) {
  const LoraLayers& layers = settings.layers;
  const bool is_rslora = uses_rslora(layers);
  std::vector<std::string> saved;
  saved.reserve(settings.modules_to_save.size());
  for (const std::string& name : settings.modules_to_save)
    saved.push_back(name.substr(settings.base.prefix.size()));
  Dict config{
      {"peft_type", "LORA"},
      {"task_type", task_type_of(settings.base.peft_class)},
      {"base_model_name_or_path", settings.base_name.empty() ? Value() : Value(settings.base_name)},
      {"inference_mode", true},
      {"target_modules", target_modules(graph, settings.base, layers)},
      {"modules_to_save", saved.empty() ? Value() : Value(saved)},
      {"bias", settings.bias},
      // An embedding has none, whatever the others have.
      {"lora_dropout", std::ranges::max(layers, {}, &LoraLayer::dropout).dropout},
      {"fan_in_fan_out", std::ranges::any_of(layers, &LoraLayer::is_transposed)},
      {"use_rslora", is_rslora},
      {"use_dora", of_all_layers(layers, &LoraLayer::is_dora, "use_dora")},
      {"lora_bias", of_all_layers(layers, &LoraLayer::has_bias, "lora_bias")}};
  add_setting(config, "r", "rank_pattern", settings,
              [](const LoraLayer& layer) { return static_cast<double>(layer.rank); });
  add_setting(config, "lora_alpha", "alpha_pattern", settings,
              [&](const LoraLayer& layer) { return alpha_of(layer, is_rslora); });
  return config;
}

}  // namespace firesteel::detail
