#include "firesteel/graph/model/modes.h"

#include <algorithm>
#include <map>

#include "firesteel/core/error.h"
#include "firesteel/graph/model/analysis.h"

namespace firesteel::detail::graph {
namespace {

bool mentions(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

bool is_norm(const ModelNode& node) {
  return node.op && (mentions(node.name, "batch_norm") || node.is("aten::instance_norm"));
}

// A norm with no running statistics does the same in both modes.
bool keeps_statistics(const ModelNode& node) {
  const ModelArgument* mean = node.find("running_mean");
  return mean != nullptr && mean->kind == ModelArgument::Kind::slot;
}

std::optional<size_t> mode_flag(const ModelNode& node) {
  if (is_norm(node) && !keeps_statistics(node)) return {};
  for (const char* name : {"train", "training", "use_input_stats"}) {
    const std::optional<size_t> index = node.index_of(name);
    if (index && node.arguments[*index].constant.isBool()) return index;
  }
  return {};
}

// Whether the Python line shows a whole functional call whose flag is not the module's mode, as in
// `F.dropout(x, 0.5)` and `F.batch_norm(x, mean, var, training=False)`.
bool has_fixed_flag(const ModelNode& node, const ModelLayer& layer) {
  const std::string& code = node.python.code;
  if (layer.type.starts_with("torch.nn.")) return false;
  if (std::ranges::count(code, '(') != std::ranges::count(code, ')')) return false;
  const size_t call = code.rfind(is_norm(node) ? "_norm" : "dropout");
  if (call == std::string::npos || !mentions(std::string_view(code).substr(call), "("))
    return false;
  return !mentions(code, "train") || mentions(code, "training=True") ||
         mentions(code, "training=False");
}

class ModeFinder {
 public:
  explicit ModeFinder(ModelGraph& graph) : graph_(graph), signs_(graph.layers.size()) {
    for (size_t i = 0; i < graph.weights.size(); ++i) {
      if (is_counter(i)) counters_[graph.weights[i].layer] = i;
    }
  }

  void add_switch(ModelNode& node, const std::vector<SlotOrigin>& slots) {
    const LayerId layer = node.layer();
    if (const std::optional<size_t> flag = mode_flag(node)) {
      if (has_fixed_flag(node, graph_.layers[layer])) return;
      node.mode_switch = {*flag, true, false};
      note(layer, node.arguments[*flag].constant.toBool());
    } else if (const std::optional<size_t> rate = node.index_of("dropout_p");
               rate && node.arguments[*rate].number() > 0) {
      node.mode_switch = {*rate, node.arguments[*rate].constant, 0.0};
      note(layer, true);
    } else if (node.is("aten::_native_batch_norm_legit_no_training")) {
      note(layer, false);
    } else if (node.is("aten::add_") || node.is("aten::add")) {
      const std::optional<size_t> weight = weight_in(node.arguments[0], slots);
      node.only_in_training = weight && is_counter(*weight) && node.arguments[1].number() == 1;
    }
  }

  // A layer with no sign of its mode has that of the layers in it, or else that of its parent.
  void settle_modes(bool knows_model) {
    std::vector<std::optional<bool>> within = signs_;
    for (size_t i = within.size(); i-- > 1;) {
      std::optional<bool>& parent = within[graph_.layers[i].parent];
      if (within[i] && parent != true) parent = within[i];
    }
    if (!knows_model) graph_.layers[0].was_training = within[0].value_or(true);
    for (size_t i = 1; i < within.size(); ++i) {
      ModelLayer& layer = graph_.layers[i];
      layer.was_training =
          signs_[i].value_or(within[i].value_or(graph_.layers[layer.parent].was_training));
    }
  }

  // What disagrees with its layer's mode does not follow that mode, as Monte Carlo dropout does
  // not.
  void keep_as_written(ModelNode& node) const {
    const bool was_training = graph_.layers[node.layer()].was_training;
    node.only_in_training &= was_training;
    if (const std::optional<ModeSwitch>& mode = node.mode_switch;
        mode && node.arguments[mode->argument].constant !=
                    (was_training ? mode->in_training : mode->in_evaluation)) {
      node.mode_switch.reset();
    }
  }

  void add_obstacle(const ModelNode& node, const std::vector<SlotOrigin>& slots) {
    if (!node.op || node.only_in_training) return;
    const bool was_training = graph_.layers[node.layer()].was_training;
    const std::string reason = was_training ? only_for_training(node, slots) : lost(node);
    if (!reason.empty()) {
      graph_.obstacles.push_back(
          {node.layer(), !was_training, concat(graph_.describe(node), " ", reason)});
    } else if (!was_training && node.mode_switch && mentions(node.name, "batch_norm")) {
      const auto counter = counters_.find(node.layer());
      if (counter != counters_.end()) graph_.idle_counters.push_back(counter->second);
    }
  }

  // In a decomposed graph, changes of buffers are outputs.
  void add_mutation_obstacles() {
    std::map<Slot, const ModelWeight*> by_slot;
    for (const ModelWeight& weight : graph_.weights) by_slot[weight.slot] = &weight;
    for (const ModelMutation& mutation : graph_.mutations) {
      const auto found = by_slot.find(mutation.target);
      if (found == by_slot.end()) continue;
      const ModelWeight& weight = *found->second;
      const bool is_statistic = weight.name.ends_with("running_mean") ||
                                weight.name.ends_with("running_var") ||
                                weight.name.ends_with(kCounter);
      if (is_statistic || !graph_.layers[weight.layer].was_training) continue;
      graph_.obstacles.push_back({weight.layer, false, concat("it ", changes(weight))});
    }
  }

 private:
  static constexpr std::string_view kCounter = "num_batches_tracked";

  static std::optional<size_t> weight_in(const ModelArgument& argument,
                                         const std::vector<SlotOrigin>& slots) {
    return argument.kind == ModelArgument::Kind::slot ? slots[argument.slot].weight : std::nullopt;
  }

  static std::string changes(const ModelWeight& weight) {
    return concat("changes '", weight.name, "', which Python may do only in training mode");
  }

  bool is_counter(size_t weight) const { return graph_.weights[weight].name.ends_with(kCounter); }
  void note(LayerId layer, bool is_training) {
    signs_[layer] = signs_[layer].value_or(false) || is_training;
  }

  // What may lie under an `if self.training`.
  std::string only_for_training(const ModelNode& node, const std::vector<SlotOrigin>& slots) const {
    if (node.mode_switch) return {};
    const std::optional<size_t> flag = mode_flag(node);
    if (flag && !node.arguments[*flag].constant.toBool()) return {};
    if (flag && is_norm(node)) return "updates its statistics whatever the module's mode";
    const ModelArgument* rate = node.find("dropout_p");
    if (node.op->hasTag(at::Tag::nondeterministic_seeded) && (!rate || rate->number() != 0))
      return "draws random numbers, which Python may do only in training mode";
    const auto& declared = node.op->schema().arguments();
    for (size_t i = 0; i < declared.size(); ++i) {
      const c10::AliasInfo* alias = declared[i].alias_info();
      const std::optional<size_t> weight = weight_in(node.arguments[i], slots);
      // An embedding with `max_norm` rescales its rows in both modes.
      if (weight && alias != nullptr && alias->isWrite() && !node.is("aten::embedding_renorm_"))
        return changes(graph_.weights[*weight]);
    }
    return {};
  }

  // What an export in evaluation mode no longer says.
  std::string lost(const ModelNode& node) const {
    const std::string& type = graph_.layers[node.layer()].type;
    const bool attends = node.find("dropout_p") != nullptr || type.ends_with(".MultiheadAttention");
    if (!node.mode_switch && (attends || type.starts_with("torch.nn.modules.dropout.")))
      return "has lost its rate of dropout";
    const ModelArgument* momentum = is_norm(node) ? node.find("momentum") : nullptr;
    if (node.is("aten::_native_batch_norm_legit_no_training") ||
        (node.mode_switch && momentum != nullptr && momentum->number() == 0)) {
      return "does not say how to update its statistics";
    }
    return {};
  }

  ModelGraph& graph_;
  std::vector<std::optional<bool>> signs_;  // What each layer's own nodes show of its mode.
  std::map<LayerId, size_t> counters_;
};

}  // namespace

void find_modes(ModelGraph& graph, KnownModes known) {
  using Origins = const std::vector<SlotOrigin>&;
  ModeFinder finder(graph);
  for_each_node_with_origins(
      graph, [&](ModelNode& node, Origins slots) { finder.add_switch(node, slots); });
  if (known != KnownModes::layers) finder.settle_modes(known == KnownModes::model);
  for_each_node_with_origins(graph, [&](ModelNode& node, Origins slots) {
    finder.keep_as_written(node);
    finder.add_obstacle(node, slots);
  });
  finder.add_mutation_obstacles();
}

}  // namespace firesteel::detail::graph
